apiVersion: v2
name: stateproxy
description: An OpenAI-compatible proxy that sends a model a bounded state in place of an agent's whole history
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"

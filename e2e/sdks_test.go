//go:build sdks

package e2e

import "testing"

func TestOpenAISDKs(t *testing.T) {
	var clients []client
	for _, api := range []string{"chat", "responses"} {
		for _, delivery := range []string{"whole", "stream"} {
			clients = append(clients,
				script("python/"+api+"/"+delivery, "openai-python", "agent.py", api, delivery),
				script("node/"+api+"/"+delivery, "openai-node", "agent.ts", api, delivery))
		}
	}
	runClients(t, sdkSteps, clients...)
}

func TestAnthropicSDKs(t *testing.T) {
	var clients []client
	for _, delivery := range []string{"whole", "stream"} {
		clients = append(clients,
			script("python/"+delivery, "anthropic-python", "agent.py", delivery),
			script("node/"+delivery, "anthropic-node", "agent.ts", delivery))
	}
	runClients(t, sdkSteps, clients...)
}

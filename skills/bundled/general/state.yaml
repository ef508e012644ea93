example: {plan: {"1": null, "2": "doing: fix port"}, facts: {port: "8080, in app.yml"}}

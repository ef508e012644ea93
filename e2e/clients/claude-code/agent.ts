// The Claude Agent SDK, which resumes its session for each further turn. Usage: agent.ts TURN...
import { query } from "@anthropic-ai/claude-agent-sdk";

let resume: string | undefined;
for (const prompt of process.argv.slice(2)) {
  for await (const message of query({ prompt, options: { resume, permissionMode: "dontAsk", settingSources: [] } })) {
    if (message.type !== "result") {
      continue;
    }
    if (message.subtype !== "success") {
      throw new Error(`The turn ended with ${message.subtype}.`);
    }
    console.log(message.result);
    resume = message.session_id;
  }
}

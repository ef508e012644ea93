// The Anthropic SDK's own tool loop. Usage: agent.ts whole|stream TURN...
import { readFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const [delivery, ...turns] = process.argv.slice(2);
const client = new Anthropic({ maxRetries: 0 });
const readNote = betaTool({
  name: "read_note",
  description: "Read a note.",
  inputSchema: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
  run: ({ path }): string => readFileSync(path, "utf8"),
});

let messages: Anthropic.Beta.BetaMessageParam[] = [];
for (const content of turns) {
  const runner = client.beta.messages.toolRunner({
    model: "scripted",
    max_tokens: 4096,
    thinking: { type: "adaptive" },
    cache_control: { type: "ephemeral", ttl: "1h" },
    tools: [readNote],
    // By default the runner leaves the history with the provider, where the proxy cannot cut it.
    thread: false,
    messages: [...messages, { role: "user", content }],
    stream: delivery === "stream",
  });
  const answer = await runner.runUntilDone();
  console.log(answer.content.map((block) => (block.type === "text" ? block.text : "")).join(""));
  messages = [...runner.params.messages];
}

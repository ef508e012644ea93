// A tool loop on the OpenAI SDK. Usage: agent.ts chat|responses whole|stream TURN...
import { readFileSync } from "node:fs";
import OpenAI from "openai";

const [api, delivery, ...turns] = process.argv.slice(2);
const client = new OpenAI({ maxRetries: 0 });
const model = "scripted";
const tool = {
  name: "read_note",
  description: "Read a note.",
  parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
};

function readNote(json: string): string {
  return readFileSync(JSON.parse(json).path, "utf8");
}

async function chat(): Promise<void> {
  let messages: OpenAI.ChatCompletionMessageParam[] = [];
  const tools = [{ type: "function" as const, function: { ...tool, function: readNote } }];
  const options = { maxChatCompletions: 100 };
  for (const content of turns) {
    messages.push({ role: "user", content });
    const runner =
      delivery === "stream"
        ? client.chat.completions.runTools({ model, messages, tools, stream: true }, options)
        : client.chat.completions.runTools({ model, messages, tools }, options);
    console.log(await runner.finalContent());
    messages = runner.messages;
  }
}

async function responses(): Promise<void> {
  const input: OpenAI.Responses.ResponseInput = [];
  const request = { model, input, tools: [{ type: "function" as const, strict: false, ...tool }] };
  for (const content of turns) {
    input.push({ role: "user", content });
    for (;;) {
      const response: OpenAI.Responses.Response =
        delivery === "stream"
          ? await client.responses.stream(request).finalResponse()
          : await client.responses.create(request);
      input.push(...(response.output as OpenAI.Responses.ResponseInput));
      const calls = response.output.filter((item) => item.type === "function_call");
      for (const call of calls) {
        input.push({ type: "function_call_output", call_id: call.call_id, output: readNote(call.arguments) });
      }
      if (calls.length === 0) {
        console.log(response.output_text);
        break;
      }
    }
  }
}

await (api === "chat" ? chat() : responses());

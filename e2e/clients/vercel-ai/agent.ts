// A streamed tool loop on the Vercel AI SDK. Usage: agent.ts chat|responses|stored TURN...
import { readFile } from "node:fs/promises";
import { openai } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [api, ...turns] = process.argv.slice(2);
const compatible = createOpenAICompatible({
  name: "proxy",
  baseURL: process.env.OPENAI_BASE_URL ?? "",
  apiKey: process.env.OPENAI_API_KEY,
});
const readNote = tool({
  description: "Read a note.",
  inputSchema: z.strictObject({ path: z.string() }),
  execute: ({ path }): Promise<string> => readFile(path, "utf8"),
});

const messages: ModelMessage[] = [];
for (const content of turns) {
  messages.push({ role: "user", content });
  const result = streamText({
    model: api === "chat" ? compatible("scripted") : openai("scripted"),
    // With store, which is the default, earlier items are sent as references.
    providerOptions: { openai: { store: api === "stored" } },
    tools: { read_note: readNote },
    stopWhen: stepCountIs(100),
    maxRetries: 0,
    messages,
  });
  console.log(await result.text);
  messages.push(...(await result.responseMessages));
}

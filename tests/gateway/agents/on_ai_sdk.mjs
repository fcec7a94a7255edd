import { text } from "node:stream/consumers";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const saying = (words) =>
  tool({
    inputSchema: z.object({ order: z.string() }),
    execute: async ({ order }) => `Order ${order.split(" ").at(-1)} ${words}.`,
  });

const prompt = await text(process.stdin);
const request = {
  model: prompt.at(-1) % 2 ? openai("gpt-4o") : anthropic("claude-x"),
  system: "You answer for a shop.",
  prompt,
  maxOutputTokens: 99,
  tools: { lookup_order: saying("has shipped"), issue_refund: saying("is refunded") },
  stopWhen: stepCountIs(5),
};
globalThis.AI_SDK_LOG_WARNINGS = false;
const result = process.env.STREAM === "1" ? streamText(request) : await generateText(request);
console.log(await result.text);

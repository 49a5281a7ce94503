// A newsroom on the Vercel AI SDK: node stories.mjs STORY [v7]. It prints how many answers its models gave.
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";

const [story, setting] = process.argv.slice(2);
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "apps" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ timeoutMillis: 60_000 }), { maxExportBatchSize: 8 })],
});
provider.register();

const ai = await import(setting === "v7" ? "ai" : "ai6");
const { generateObject, generateText, stepCountIs, streamText, tool, ToolLoopAgent } = ai;
if (setting === "v7") {
  const { OpenTelemetry } = await import("@ai-sdk/otel");
  ai.registerTelemetry(new OpenTelemetry());
}

let answers = 0;

// Each line of the script is an answer, a list of [tool, arguments], or an error to throw.
function model(script) {
  async function doGenerate() {
    const line = script.shift();
    await sleep(20);
    if (line instanceof Error) throw line;
    answers += 1;
    const call = ([toolName, input], index) => ({
      type: "tool-call",
      toolCallId: `call_${answers}_${index}`,
      toolName,
      input: JSON.stringify(input),
    });
    return {
      content: Array.isArray(line) ? line.map(call) : [{ type: "text", text: line }],
      finishReason: { unified: Array.isArray(line) ? "tool-calls" : "stop" },
      usage: { inputTokens: { total: 100 }, outputTokens: { total: 20 } },
      warnings: [],
    };
  }
  async function doStream() {
    const { content, finishReason, usage } = await doGenerate();
    const pieces = (delta) => [{ type: "text-start" }, { type: "text-delta", delta }, { type: "text-end" }];
    const parts = content.flatMap((part) => (part.text ? pieces(part.text).map((each) => ({ id: "0", ...each })) : part));
    return { stream: ai.simulateReadableStream({ chunks: [...parts, { type: "finish", finishReason, usage }] }) };
  }
  const names = { specificationVersion: "v3", provider: "openai.chat", modelId: "gpt-4o-mini" };
  return { ...names, supportedUrls: {}, doGenerate, doStream };
}

const role = (functionId, ...script) => ({
  model: model(script),
  stopWhen: stepCountIs(5),
  [setting === "v7" ? "telemetry" : "experimental_telemetry"]: { isEnabled: true, functionId },
});
const agent = (options, tools) => new ToolLoopAgent({ ...options, tools });
const ask = async (options, prompt) => (await generateText({ ...options, prompt })).text;
const taskTool = (run) => tool({ inputSchema: z.object({ task: z.string() }), execute: ({ task }) => run(task) });
const delegateTo = (delegate) => taskTool(async (prompt) => (await delegate.generate({ prompt })).text);
const inRequest = (work) =>
  trace.getTracer("newsroom").startActiveSpan("POST /api/article", (span) => work().finally(() => span.end()));

const stories = {
  async nested_and_parallel() {
    const archivist = agent(role("archivist", "It last flooded in 1998."));
    const script = [[["history", { task: "Find earlier floods." }]], "The river rose two metres."];
    const reporter = agent(role("reporter", ...script), { history: delegateTo(archivist) });
    const tools = { report: delegateTo(reporter), picture: delegateTo(agent(role("photographer", "bridge.jpg"))) };
    const calls = [["report", { task: "Cover the flood." }], ["picture", { task: "Show the bridge." }]];
    await agent(role("editor", calls, "It goes on page one."), tools).generate({ prompt: "The river has flooded." });
  },

  async streamed() {
    const reporter = role("reporter", "The river rose two metres.", "Nobody was hurt.");
    const tools = { report: taskTool((prompt) => streamText({ ...reporter, prompt }).text) };
    const script = [[["report", { task: "Cover the flood." }]], [["report", { task: "Was anyone hurt?" }]], "Print it."];
    await streamText({ ...role("editor", ...script), tools, prompt: "The river has flooded." }).consumeStream();
  },

  chain_in_a_request: () =>
    inRequest(async () => {
      const classifier = { ...role("classifier", '{"desk": "weather"}'), schema: z.object({ desk: z.string() }) };
      const { object } = await generateObject({ ...classifier, prompt: "The river has flooded." });
      const draft = await ask(role("writer", "The river rose two metres."), `Write for the ${object.desk} desk.`);
      await ask(role("translator", "O rio subiu dois metros."), `Translate: ${draft}`);
    }),

  parallel_reviews: () =>
    inRequest(async () => {
      const draft = await ask(role("writer", "The river rose two metres."), "Cover the flood.");
      const reviewers = [role("lawyer", "It libels nobody."), role("checker", "The gauge agrees.")];
      const reviews = await Promise.all(reviewers.map((reviewer) => ask(reviewer, `Review: ${draft}`)));
      await ask(role("editor", "Print it."), `Decide: ${reviews.join(" ")}`);
    }),

  evaluator_loop: () =>
    inRequest(async () => {
      const writer = role("writer", "The river rose.", "The river rose two metres.");
      const critic = role("critic", "Say by how much.", "Good.");
      let note = "Cover the flood.";
      while (note !== "Good.") note = await ask(critic, await ask(writer, note));
    }),

  async tool_error_survived() {
    const gauge = taskTool(async (place) => {
      if (place !== "bridge") throw new Error(`There is no gauge at the ${place}.`);
      return { metres: 2 };
    });
    const script = [[["gauge", { task: "mill" }]], [["gauge", { task: "bridge" }]], "The river rose two metres."];
    await ask({ ...role("reporter", ...script), tools: { gauge } }, "Cover the flood.");
  },

  async delegate_fails() {
    const report = delegateTo(agent(role("reporter", new Error("The model is overloaded."))));
    const editor = role("editor", [["report", { task: "Cover the flood." }]], "We have no story.");
    await agent(editor, { report }).generate({ prompt: "The river has flooded." });
  },

  chain_fails: () =>
    inRequest(async () => {
      const draft = await ask(role("writer", "The river rose two metres."), "Cover the flood.");
      await ask(role("translator", new Error("The model is overloaded.")), `Translate: ${draft}`);
    }),

  async no_function_id() {
    const research = taskTool((task) => ask(role(undefined, "It last flooded in 1998."), task));
    const script = [[["research", { task: "Find earlier floods." }]], "The worst since 1998."];
    await ask({ ...role(undefined, ...script), tools: { research } }, "The river has flooded.");
  },
};
// Version 7 names the span differently, so the same story has a truth of its own.
stories.no_agent_name = stories.no_function_id;

try {
  await stories[story]();
} finally {
  await provider.shutdown();
  console.log(answers);
}

// Forwards what a Mailman runtime sends to Transom. Node 18 or later; copy this file into your app.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_BUFFERED = 10_000;
const MAX_BATCH = 100;

// Wraps `send` and `deliverResult`, since middleware never sees the runtime's own error reports.
// Returns `flush`, which resolves to whether everything was delivered in time: await it before the process exits.
export function forwardToTransom(runtime, options = {}) {
  const { url = process.env.TRANSOM_URL ?? "http://127.0.0.1:8000", token = process.env.TRANSOM_TOKEN } = options;
  const runId = options.runId ?? randomUUID();
  const endpoint = `${url.replace(/\/+$/, "")}/api/v1/events?runId=${encodeURIComponent(runId)}`;
  const buffer = [];
  let sending = null;
  let dropped = 0;

  async function post(lines) {
    const response = await fetch(endpoint, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: `[${lines.join(",")}]`,
      signal: AbortSignal.timeout(30_000),
    });
    const reply = await response.text();
    if (response.status === 429 || response.status >= 500) throw new Error(`status ${response.status}`);
    if (!response.ok || JSON.parse(reply).refused.length) console.warn(`Transom refused packets: ${reply}`);
  }

  async function drain() {
    for (let failures = 0; buffer.length; ) {
      const batch = buffer.slice(0, MAX_BATCH);
      try {
        await post(batch);
        buffer.splice(0, batch.length);
        failures = 0;
      } catch (error) {
        if (failures++ === 0) console.warn(`Transom is not answering (${error.message}); still trying`);
        // Unreferenced, so that an absent Transom does not keep the process alive.
        await sleep(Math.min(100 * 2 ** failures, 2000), null, { ref: false });
      }
    }
    sending = null;
  }

  // Never awaited and never throws: an error here would make the runtime run a successful handler again.
  function forward(packet) {
    if (!packet) return;
    try {
      if (buffer.length >= MAX_BUFFERED) throw new Error("the buffer is full");
      buffer.push(JSON.stringify(packet));
      sending ??= drain();
    } catch (error) {
      if (dropped++ % 1000 === 0) console.warn(`${dropped} packet(s) not forwarded to Transom: ${error.message}`);
    }
  }

  const { send, deliverResult } = runtime;
  runtime.send = async (request, ...rest) => {
    forward(request);
    const reply = await send.call(runtime, request, ...rest);
    forward(reply);
    return reply;
  };
  runtime.deliverResult = (taskId, result, ...rest) => {
    forward(result);
    return deliverResult.call(runtime, taskId, result, ...rest);
  };

  return async function flush(milliseconds = 5000) {
    const timer = new AbortController();
    await Promise.race([sending, sleep(milliseconds, null, { signal: timer.signal })]);
    timer.abort();
    return buffer.length === 0;
  };
}

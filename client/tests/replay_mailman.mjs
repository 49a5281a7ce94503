// Plays recorded Mailman traffic through an object with the two methods that the forwarder wraps.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { forwardToTransom } from "../examples/mailman.mjs";

const [recording, runId] = process.argv.slice(2);
const packets = readFileSync(recording, "utf8").trim().split("\n").map(JSON.parse);
const isRequest = ({ type }) => ["task.assign", "review.request", "stream.open"].includes(type);
const repliesTo = (request) => packets.filter((each) => !isRequest(each) && each.parentPacketId === request.packetId);
// After a timeout the caller gets the runtime's error report, whatever the handler returns later.
const replyTo = (request) => repliesTo(request).find(({ type }) => type === "error.report") ?? repliesTo(request)[0];

const runtime = {
  delivered: 0,
  async send(request) {
    return replyTo(request);
  },
  deliverResult() {
    this.delivered++;
  },
};
const flush = forwardToTransom(runtime, { runId });

for (const request of packets.filter(isRequest)) {
  const reply = await runtime.send(request);
  assert.equal(reply, replyTo(request));
  if (reply?.type === "task.ack") for (const late of repliesTo(request).slice(1)) runtime.deliverResult(late.taskId, late);
}
assert.equal(runtime.delivered, 1);
console.log("played");
assert.ok(await flush(90_000));

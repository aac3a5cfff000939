// Prints the CPU seconds that XState's actors take to approve COUNT tickets, once the JIT is warm.
import { createActor, createMachine } from "xstate";

const step = (type, target) => ({ on: { [type]: { target, guard: ({ context }) => context.allowed } } });
const machine = createMachine({
  initial: "NEW",
  context: { allowed: true },
  states: {
    NEW: step("start", "STARTED"),
    STARTED: step("submit", "SUBMITTED"),
    SUBMITTED: step("approve", "APPROVED"),
    APPROVED: {},
  },
});
const events = [{ type: "start" }, { type: "submit" }, { type: "approve" }];

function approveAll(count) {
  const actors = Array.from({ length: count }, () => createActor(machine).start());
  const before = process.cpuUsage();
  for (const actor of actors) for (const event of events) actor.send(event);
  const { user, system } = process.cpuUsage(before);
  if (!actors.every((actor) => actor.getSnapshot().value === "APPROVED")) throw new Error("a ticket is not approved");
  return (user + system) / 1e6;
}

const count = Number(process.argv[2]);
console.log(Math.min(approveAll(count), approveAll(count), approveAll(count)));

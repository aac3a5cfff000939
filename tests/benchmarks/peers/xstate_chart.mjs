// Prints the CPU seconds that an XState actor takes for COUNT rounds of four events, once the JIT is warm.
import { createActor, createMachine } from "xstate";

const guard = ({ context }) => context.allowed;
const toggle = (type, one, other) => ({
  initial: one,
  states: { [one]: { on: { [type]: { target: other, guard } } }, [other]: { on: { [type]: { target: one } } } },
});
const playing = { type: "parallel", states: { sound: toggle("mute", "loud", "muted"), screen: toggle("dim", "lit", "dark") } };
const machine = createMachine({
  context: { allowed: true },
  initial: "on",
  states: { off: {}, on: { initial: "playing", states: { idle: {}, playing } } },
});
const events = ["mute", "dim", "mute", "dim"].map((type) => ({ type }));

function play(count) {
  const actor = createActor(machine).start();
  const before = process.cpuUsage();
  for (let round = 0; round < count; round++) for (const event of events) actor.send(event);
  const { user, system } = process.cpuUsage(before);
  actor.send(events[0]);
  if (!actor.getSnapshot().matches({ on: { playing: { sound: "muted", screen: "lit" } } })) throw new Error("it is not muted");
  return (user + system) / 1e6;
}

const count = Number(process.argv[2]);
console.log(Math.min(play(count), play(count), play(count)));

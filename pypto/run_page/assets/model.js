"use strict";
// The run, from the data that document.py writes: numbers become references, and totals are added up.

const run = JSON.parse(byId("run").textContent);
const estimate = run.estimate;

const files = run.files.map((file) => ({ ...file, name: file.path.split(/[\\/]/).pop() }));
const places = run.places.map(([file, line]) => ({ file: files[file], line, name: `${files[file].name}:${line}` }));

const kernels = run.kernels.map((kernel, number) => ({
  ...kernel,
  place: places[kernel.place],
  colour: colourOf(number),
  tasks: [],
  blockCount: 0,
  blockTime: 0, // of all its blocks
  pathTime: 0, // on the critical path
}));

const launches = run.launches.map((launch) => ({
  ...launch,
  kernel: kernels[launch.kernel],
  place: places[launch.place],
  tasks: [],
  edges: [],
}));

const edges = run.edges.map((edge) => ({ ...edge, source: launches[edge.source], target: launches[edge.target] }));
for (const edge of edges) for (const launch of new Set([edge.source, edge.target])) launch.edges.push(edge);

const tasks = run.tasks.kernel.map((kernel, number) => ({
  number,
  kernel: kernels[kernel],
  launch: launches[run.tasks.launch[number]],
  blockCount: run.tasks.blocks[number],
  waitCount: run.tasks.waitCount[number],
  ready: run.tasks.ready[number],
  start: run.tasks.start[number],
  end: run.tasks.end[number],
  blocks: [],
}));
for (const task of tasks) {
  task.kernel.tasks.push(task);
  task.kernel.blockCount += task.blockCount;
  task.launch.tasks.push(task);
}

/** The latest few of the tasks that it waits for. */
const waitsOf = (task) => run.tasks.waits[task.number].map((number) => tasks[number]);
const runLength = tasks.length ? greatest(tasks, (task) => task.end).end : 0;
const lengthOf = (item) => item.end - item.start;

const blocks = (estimate?.blocks.task ?? []).map((number, n) => {
  const { cores, start, end, pipes } = estimate.blocks;
  const task = tasks[number];
  const block = { task, index: task.blocks.length, cores: cores[n], start: start[n], end: end[n] };
  block.pipes = estimate.pipes[pipes[n]];
  task.blocks.push(block);
  task.kernel.blockTime += lengthOf(block);
  return block;
});

const criticalPath = (estimate?.criticalPath ?? []).map((number) => tasks[number]);
criticalPath.forEach((task, n) => {
  task.pathIndex = n;
  task.kernel.pathTime += task.end - task.ready;
});

/** What the critical path is spent on. The parts add up to the run. */
const pathParts = {
  "in kernels": sum(criticalPath, lengthOf),
  "until ready tasks start": sum(criticalPath, (task) => task.start - task.ready),
  "in orchestration and between tasks": runLength - sum(criticalPath, (task) => task.end - task.ready),
};

const advice = (estimate?.advice ?? []).map((tip) => ({
  ...tip,
  kernel: kernels[tip.kernel],
  place: places[tip.place],
}));

function findingFrom(finding) {
  return {
    ...finding,
    level: finding.isSilenced ? "silenced" : finding.severity,
    notes: finding.notes.map((note) => ({ ...note, place: places[note.place] })),
    tasks: finding.tasks.map((number) => tasks[number]),
    kernels: finding.kernels.map((number) => kernels[number]),
  };
}

const LEVELS = ["error", "warning", "silenced"];
const stoppedBy = run.stoppedBy && findingFrom(run.stoppedBy);
const whyNoEstimate = run.whyNoEstimate && findingFrom(run.whyNoEstimate);
const findings = present([stoppedBy, run.findings.map(findingFrom)]).sort(
  (a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level),
);

function launchesOf({ tasks: own, kernels: named }) {
  const all = own.length ? own : named.flatMap((kernel) => kernel.tasks);
  return [...new Set(all.map((task) => task.launch))];
}

for (const finding of findings.filter(({ level }) => level === "error")) {
  for (const item of [...finding.tasks, ...launchesOf(finding)]) item.isFaulty = true;
}

/** The addresses that the compiler has given, if it has; else the least that the kernel needs. */
const useOf = (buffer) => buffer.placed ?? buffer.needed;
const shareOf = (buffer) => (buffer ? useOf(buffer).bytes / buffer.capacity : 0);
const fullnessOf = (kernel) => Math.max(0, ...Object.values(kernel.buffers).map(shareOf));

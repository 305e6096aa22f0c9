"use strict";
// Puts the page together: the tabs, the theme, the splitters and the keys.

document.title = `${run.title}: a PyPTO run`;
furnished(byId("title"), { title: run.title }, [run.title]);
buildFindings();
buildTimeline();
buildDrawer();
buildBuffers();
buildSearch();
const graph = buildGraph();

const question = (title, [answer, level = "faint"]) => [
  element("b", {}, title),
  element("span", { class: level }, answer),
];
const fullness = fullestKernel && fullnessOf(fullestKernel);

const questions = new Tabs(
  byId("tabs"),
  {
    wrong: { label: question("What is wrong", verdict()), panels: ["findings", "graph"] },
    time: {
      label: question("Where the time goes", [
        estimate ? `${micros(estimate.microseconds)}, estimated` : "no estimate",
      ]),
      panels: ["time"],
    },
    buffers: {
      label: question(
        "What fills the buffers",
        fullestKernel ? [`the fullest: ${percent(fullness)}`, levelOfShare(fullness) ?? "faint"] : ["not measured"],
      ),
      panels: ["buffers"],
    },
    graph: { label: question("Task graph", [counted(tasks.length, "task")]), panels: ["graph"] },
  },
  null,
  () => {
    timeline.arrange();
    graph?.open();
    select(selection); // a panel that was hidden could not scroll to it
  },
);

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  timeline.redraw();
  pipeTracks.redraw();
}

const toggleTheme = () => setTheme(document.documentElement.dataset.theme !== "dark");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches);
byId("theme").addEventListener("click", toggleTheme);
byId("help").addEventListener("click", () => byId("keys").showModal());

for (const splitter of document.querySelectorAll(".splitter")) {
  const isUpright = splitter.getAttribute("aria-orientation") === "vertical";
  const move = (dx, dy, event) => {
    const [whole, before] = isUpright ? [innerWidth, event.clientX] : [innerHeight, event.clientY];
    document.body.style.setProperty(splitter.dataset.resizes, `${clamp(whole - before, 40, 0.7 * whole)}px`);
  };
  onDrag(splitter, { move });
}

/** The chart that the keys steer: the pipes if they have the pointer or the focus, or else that of the tab. */
function activeChart() {
  if (questions.shown === "buffers") return null;
  if (questions.shown !== "time") return graph;
  const arePipesMeant = byId("pipes").matches(":hover, :focus-within") && !byId("timeline").matches(":hover");
  return arePipesMeant ? pipeTracks : timeline;
}

/** In a table, the arrows go from row to row. In the source they scroll, as they always do. */
function arrow(across, down) {
  const row = document.activeElement.closest("tbody tr");
  const next = down > 0 ? row?.nextElementSibling : down < 0 ? row?.previousElementSibling : null;
  if (!row) activeChart()?.step(across, down);
  next?.focus();
  next?.click();
}

const KEYS = {
  w: () => activeChart()?.zoom(1.3),
  s: () => activeChart()?.zoom(1 / 1.3),
  a: () => activeChart()?.pan(-80),
  d: () => activeChart()?.pan(80),
  f: () => activeChart()?.zoomToSelection(),
  0: () => activeChart()?.reset(),
  arrowleft: () => arrow(-1, 0),
  arrowright: () => arrow(1, 0),
  arrowup: () => arrow(0, -1),
  arrowdown: () => arrow(0, 1),
  "[": () => stepAlongPath(-1),
  "]": () => stepAlongPath(1),
  n: () => stepThroughFindings(1),
  p: () => stepThroughFindings(-1),
  t: toggleTheme,
  "/": () => byId("search").select(),
  "?": () => byId("keys").showModal(),
  escape: () => select({}),
  ...Object.fromEntries(Object.keys(questions.tabs).map((name, n) => [n + 1, () => questions.show(name)])),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isTaken = event.target.closest("input, dialog") || (event.target === byId("source") && key.startsWith("arrow"));
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  showTooltip();
  KEYS[key]();
});

const opensOnFindings = countAt("silenced") < findings.length;
selection = completed(opensOnFindings ? { finding: findings[0] } : {});
questions.show(opensOnFindings ? "wrong" : "time");

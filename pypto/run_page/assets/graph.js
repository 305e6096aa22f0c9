"use strict";
// The task graph: a box for each launch, on a sheet that can be zoomed and panned. layout.py has placed it all.

const EDGE_KINDS = { inferred: "inferred", declared: "declared by deps=", race: "a race", critical: "critical path" };

/** The points of a spline, and then the tip of its arrow. An edge that was not laid out goes straight there. */
function routeOf({ route, source: { box: from }, target: { box: to } }) {
  const [start, tip] = [
    [from[0] + from[2] / 2, from[1] + from[3]],
    [to[0] + to[2] / 2, to[1]],
  ];
  return route ?? [start, [start[0], start[1] + 40], [tip[0], tip[1] - 40], [tip[0], tip[1] - 7], tip];
}

function arrowOf(route) {
  const [start, ...rest] = route.slice(0, -1);
  const [[x, y], [tipX, tipY]] = route.slice(-2);
  const [sideX, sideY] = [(y - tipY) / 2, (tipX - x) / 2];
  return [
    shape("path", { d: `M${start}C${rest.join(" ")}` }),
    shape("polygon", { points: `${tipX},${tipY} ${x + sideX},${y + sideY} ${x - sideX},${y - sideY}` }),
  ];
}

function edgeShape(edge) {
  const follows = (task) => task.pathIndex > 0 && criticalPath[task.pathIndex - 1].launch === edge.source;
  const isCritical = edge.kind !== "race" && edge.target.tasks.some(follows);
  const classes = present(["edge", edge.kind, isCritical && "critical", !edge.route && "unrouted"]);
  const about = `${edge.source.kernel.name} → ${edge.target.kernel.name}: ${EDGE_KINDS[edge.kind]}`;
  return shape("g", { class: classes.join(" ") }, shape("title", {}, about), arrowOf(routeOf(edge)));
}

function boxOf(launch) {
  const {
    kernel,
    tasks: own,
    box: [left, top, width, height],
  } = launch;
  const style = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px; --own: ${kernel.colour}`;
  const about = () => [
    kernel.name,
    `${counted(own.length, "task")}, ${counted(
      sum(own, (task) => task.blockCount),
      "block",
    )}`,
    estimate && `${micros(sum(own, lengthOf) / own.length)} a task, estimated`,
  ];
  const attributes = { class: launch.isFaulty ? "box faulty" : "box", style, click: () => select({ launch }, "graph") };
  return element(
    "button",
    { ...attributes, ...tooltipOf(about) },
    element("span", { class: "name" }, kernel.name),
    element("small", {}, launch.caption),
  );
}

class GraphView {
  constructor(frame) {
    Object.assign(this, { frame, x: 0, y: 0, scale: 1 });
    this.boxes = new Map(launches.map((launch) => [launch, boxOf(launch)]));
    this.shapes = new Map(edges.map((edge) => [edge, edgeShape(edge)]));
    this.sheet = element("div", { id: "sheet" }, shape("svg", {}, [...this.shapes.values()]), [...this.boxes.values()]);
    fill(frame, this.sheet);
    this.listen();
    onSelection((origin) => this.follow(origin));
  }

  moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = clamp(this.scale * factor, 0.01, 4);
    this.moveTo(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  pan(pixels) {
    this.moveTo(this.x - pixels, this.y);
  }

  /** Centres a rectangle. If it would have to shrink below `least`, its top is shown. */
  fit([left, top, width, height], least = 0) {
    const MARGIN = 20;
    const { clientWidth, clientHeight } = this.frame;
    if (!clientHeight) return;
    const scale = clamp(
      Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height),
      least,
      1.15,
    );
    const y = Math.max(MARGIN, (clientHeight - height * scale) / 2) - top * scale;
    this.moveTo((clientWidth - width * scale) / 2 - left * scale, y, scale);
  }

  reset() {
    this.fit([0, 0, ...run.graphSize]);
  }

  zoomToSelection() {
    const boxes = selection.launches.map((launch) => launch.box);
    if (!boxes.length) return;
    const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
    const [right, bottom] = [0, 1].map((axis) => Math.max(...boxes.map((box) => box[axis] + box[axis + 2])));
    this.fit([left - 20, top - 20, right - left + 40, bottom - top + 40]);
  }

  /** For a frame of a new height: the whole graph if that can be read, or else the part that matters. */
  open() {
    const READABLE = 0.8;
    if (!this.frame.clientHeight || this.frame.clientHeight === this.openedAt) return;
    this.openedAt = this.frame.clientHeight;
    this.fit([0, 0, ...run.graphSize], READABLE);
    if (!selection.launches.length && !this.isInView(launches[0]))
      this.pan(launches[0].box[0] * this.scale + this.x - 40);
    if (!selection.launches.every((launch) => this.isInView(launch))) this.zoomToSelection();
  }

  isInView({ box: [left, top, width, height] }) {
    const [x, y] = [this.x + left * this.scale, this.y + top * this.scale];
    return (
      x >= 0 &&
      y >= 0 &&
      x + width * this.scale <= this.frame.clientWidth &&
      y + height * this.scale <= this.frame.clientHeight
    );
  }

  follow(origin) {
    const chosen = new Set(selection.launches);
    const ownEdges = new Set(selection.launches.flatMap((launch) => launch.edges));
    const neighbours = new Set([...ownEdges].flatMap((edge) => [edge.source, edge.target]));
    this.sheet.classList.toggle("has-choice", chosen.size > 0);
    for (const [edge, node] of this.shapes) node.classList.toggle("chosen", ownEdges.has(edge));
    for (const [launch, box] of this.boxes) {
      box.classList.toggle("chosen", chosen.has(launch));
      box.classList.toggle("neighbour", neighbours.has(launch));
    }
    if (origin !== "graph" && !selection.launches.every((launch) => this.isInView(launch))) this.zoomToSelection();
  }

  /** Up and down follow an edge, and left and right go along the rank. */
  step(across, down) {
    const [from] = selection.launches;
    const middle = ({ box }, axis) => box[axis] + box[axis + 2] / 2;
    const isBeside = (other) =>
      Math.abs(middle(other, 1) - middle(from, 1)) < 2 && (middle(other, 0) - middle(from, 0)) * across > 0;
    const joined = () =>
      from.edges.map((edge) => (down > 0 ? edge.target : edge.source)).filter((other) => other !== from);
    const distance = (other) => Math.hypot(middle(other, 0) - middle(from, 0), middle(other, 1) - middle(from, 1));
    const launch = from
      ? greatest(across ? launches.filter(isBeside) : joined(), (other) => -distance(other))
      : launches[0];
    if (launch) select({ launch });
  }

  listen() {
    const { frame } = this;
    onDrag(frame, { move: (dx, dy) => this.moveTo(this.x + dx, this.y + dy) });
    const wheel = (event) => {
      const corner = frame.getBoundingClientRect();
      event.preventDefault();
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX || event.deltaY);
      else this.zoom(wheelZoom(event), event.clientX - corner.left, event.clientY - corner.top);
    };
    frame.addEventListener("wheel", wheel, { passive: false });
    frame.addEventListener("click", (event) => event.target.closest(".box") || select({}, "graph"));
    frame.addEventListener("dblclick", () => this.zoomToSelection());
    // The browser scrolls to a box that it has found or focused. That becomes a pan.
    frame.addEventListener("scroll", () => {
      this.moveTo(this.x - frame.scrollLeft, this.y - frame.scrollTop);
      frame.scrollTo(0, 0);
    });
  }
}

/** Returns the view, or null if there is no graph. */
function buildGraph() {
  if (!run.graphSize) {
    const why = launches.length
      ? `There are ${decimal(launches.length)} lines that launch tasks: too many to draw.`
      : "No task has run.";
    fill(byId("graph-frame"), element("p", { class: "faint" }, why));
    byId("graph-tools").hidden = true;
    return null;
  }
  const view = new GraphView(byId("graph-frame"));
  const sample = (kind) =>
    shape("svg", { width: 26, height: 8, class: `edge ${kind}` }, shape("path", { d: "M2 4H26" }));
  const kinds = Object.keys(EDGE_KINDS).filter((kind) => view.sheet.querySelector(`.${kind}`));
  const unrouted = edges.filter((edge) => !edge.route).length;
  const more = unrouted > 0 && faint(`${counted(unrouted, "long edge")} show only when a box of theirs is chosen`);
  fill(
    byId("graph-tools"),
    kinds.map((kind) => [sample(kind), faint(EDGE_KINDS[kind])]),
    more,
    gap(),
    zoomTools(view),
  );
  return view;
}

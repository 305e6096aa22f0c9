"use strict";
// Draws Tracks. Of the bars within one pixel only one is drawn, so the cost follows the screen and not the run.

const LABEL_HEIGHT = 11;
const LABEL_WIDTH = 11;
const INK_ON_BARS = "#14171c";

function paint(tracks) {
  const pen = tracks.canvas.getContext("2d");
  const style = getComputedStyle(tracks.canvas);
  const names = ["back", "panel", "rule", "text", "faint", "accent", "error", "sans"];
  const theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, { font: `11px ${theme.sans}`, textBaseline: "middle", lineWidth: 1 });
  const scene = { tracks, pen, theme, ticks: ticksOf(tracks) };
  const rows = tracks.rows.filter(
    (row) => tracks.yOf(row) + row.height > AXIS_HEIGHT && tracks.yOf(row) < tracks.height,
  );
  paintBox(scene, theme.back, 0, 0, tracks.width, tracks.height);
  for (const { time } of scene.ticks) paintBox(scene, theme.panel, Math.round(tracks.xOf(time)), 0, 1, tracks.height);
  const drawn = rows.map((row) => paintBars(scene, row));
  paintLabels(scene, drawn);
  for (const patch of drawn.flat()) paintOutline(scene, patch);
  for (const [from, to] of tracks.owner.arrows?.() ?? []) paintArrow(scene, from, to);
  paintNames(scene, rows);
  paintAxis(scene);
}

function paintBox({ pen }, colour, ...box) {
  pen.fillStyle = colour;
  pen.fillRect(...box);
}

/** What does not fit is cut off at the end. */
function paintText({ pen, backing }, colour, text, x, y, room = Infinity) {
  const width = pen.measureText(text).width;
  const kept = width > room ? Math.floor((text.length * room) / width) - 1 : text.length;
  if (kept < Math.min(2, text.length)) return;
  if (backing) paintBox({ pen }, backing, x, y - LABEL_HEIGHT / 2, Math.min(width, room), LABEL_HEIGHT);
  pen.fillStyle = colour;
  pen.fillText(kept < text.length ? `${text.slice(0, kept)}…` : text, x, y, Math.min(width, room));
}

const PRECEDENCE = { dim: 0, plain: 1, faulty: 2, chosen: 3 };

/**
 * The bars of a row that are drawn, with their states and extents. Of those that share a pixel, it is the one that is
 * marked most. Among equals each has a chance by its length, so a kernel gets pixels as it takes time.
 */
function patchesOf(tracks, row) {
  const GOLDEN_RATIO = 1.618033988749895; // its multiples spread evenly, and are the same in every frame
  const patches = [];
  let [turn, total] = [0, 0];
  for (const bar of row.bars ?? []) {
    turn++;
    if (bar.start > tracks.to) break;
    if (bar.end < tracks.from) continue;
    let [left, right] = [Math.max(tracks.gutter, tracks.xOf(bar.start)), Math.min(tracks.width, tracks.xOf(bar.end))];
    if (right - left < 1) [left, right] = [Math.floor(left), Math.floor(left) + 1];
    const [state, last] = [tracks.owner.state(bar), patches.at(-1)];
    const sharesPixels = last && left - last.left < 1 && Math.abs(right - last.right) < 1;
    const lead = sharesPixels ? PRECEDENCE[state] - PRECEDENCE[last.state] : 1;
    if (lead < 0) continue;
    total = lead > 0 ? lengthOf(bar) : total + lengthOf(bar);
    if (!sharesPixels) patches.push({ bar, state, left, right });
    else if (((turn * GOLDEN_RATIO) % 1) * total <= lengthOf(bar)) Object.assign(last, { bar, state });
  }
  return patches;
}

/** Returns the patches that may need a label or an outline. */
function paintBars(scene, row) {
  const { tracks, pen } = scene;
  const inset = row.height >= 12 ? 1 : row.height >= 4 ? 0.3 : 0;
  const [y, height] = [tracks.yOf(row) + inset, row.height - 2 * inset];
  const patches = patchesOf(tracks, row);
  if (row.isChain) paintBox(scene, scene.theme.faint, 0, Math.round(y + height / 2), tracks.xOf(tracks.length), 1);
  for (const { bar, state, left, right } of patches) {
    const width = right - left - (right - left > 3 ? 0.7 : 0);
    if (row.isChain) pen.clearRect(left, y, width, height);
    pen.globalAlpha = state === "dim" ? 0.3 : 1;
    paintBox(scene, tracks.owner.colour(bar), left, y, width, height);
  }
  pen.globalAlpha = 1;
  const needsMore = ({ state, left, right }) => PRECEDENCE[state] > PRECEDENCE.plain || right - left >= LABEL_WIDTH;
  return patches.filter(needsMore).map((patch) => ({ ...patch, y, height }));
}

/** Where rows are too thin for text, one label stands on the like bars of several. */
function paintLabels(scene, drawn) {
  const { owner } = scene.tracks;
  drawn.forEach((patches, n) => {
    for (const patch of patches.filter((one) => !one.isLabelled && one.right - one.left >= LABEL_WIDTH)) {
      const label = owner.label(patch.bar);
      let { left, right, height } = patch;
      for (let below = n + 1; patch.height < LABEL_HEIGHT && below < drawn.length; below++) {
        const shared = (other) => Math.min(right, other.right) - Math.max(left, other.left);
        const isAlike = (other) => !other.isLabelled && shared(other) > 0.6 * (patch.right - patch.left);
        const next = drawn[below].find((other) => isAlike(other) && owner.label(other.bar) === label);
        if (!next) break;
        next.isLabelled = true;
        [left, right, height] = [
          Math.max(left, next.left),
          Math.min(right, next.right),
          next.y + next.height - patch.y,
        ];
      }
      const isDim = patch.state === "dim";
      // The gaps between the rows would run through the text.
      const backing = !isDim && height > patch.height ? owner.colour(patch.bar) : null;
      const ink = isDim ? scene.theme.faint : INK_ON_BARS;
      paintLabel({ ...scene, backing }, ink, label, [left, patch.y, right - left, height]);
    }
  });
}

/** It stands upright in a tall box that is too narrow for it. */
function paintLabel(scene, ink, label, [x, y, width, height]) {
  const { pen } = scene;
  if (height > width && pen.measureText(label).width > width - 5) {
    pen.save();
    pen.translate(x + width / 2, y);
    pen.rotate(Math.PI / 2);
    paintText(scene, ink, label, 3, 0, height - 5);
    pen.restore();
  } else if (height >= LABEL_HEIGHT - 2) {
    paintText(scene, ink, label, x + 3, y + height / 2 + 0.5, width - 5);
  }
}

function paintOutline({ pen, theme }, { state, left, right, y, height }) {
  const colour = { chosen: theme.text, faulty: theme.error }[state];
  if (!colour) return;
  Object.assign(pen, { strokeStyle: colour, lineWidth: height >= LABEL_HEIGHT ? 2 : 1.2 });
  pen.strokeRect(left, y, right - left, height);
}

/** From the end of one bar to the start of another. */
function paintArrow({ tracks, pen, theme }, from, to) {
  const [x0, y0] = [tracks.xOf(from.bar.end), tracks.yOf(from.row) + from.row.height / 2];
  const [x1, y1] = [tracks.xOf(to.bar.start), tracks.yOf(to.row) + to.row.height / 2];
  Object.assign(pen, { strokeStyle: theme.accent, fillStyle: theme.accent, lineWidth: 1.3 });
  pen.stroke(new Path2D(`M${x0} ${y0}C${x0 + 24} ${y0} ${x1 - 24} ${y1} ${x1 - 4} ${y1}`));
  pen.fill(new Path2D(`M${x1} ${y1}l-7 -3.5v7z`));
}

function paintNames(scene, rows) {
  const { tracks, theme } = scene;
  paintBox(scene, theme.back, 0, 0, tracks.gutter, tracks.height);
  paintBox(scene, theme.rule, tracks.gutter - 1, 0, 1, tracks.height);
  let free = 0;
  for (const row of rows) {
    const [top, middle] = [tracks.yOf(row), tracks.yOf(row) + row.height / 2 + 0.5];
    if (row.isHeading) paintBox(scene, theme.panel, 0, top, tracks.width, row.height);
    if (row.height < LABEL_HEIGHT && top < free) continue;
    const y = Math.max(middle, top + LABEL_HEIGHT / 2);
    paintText(
      scene,
      row.isHeading ? theme.text : theme.faint,
      row.name,
      14,
      y,
      row.isHeading ? Infinity : tracks.gutter - 18,
    );
    free = row.isHeading ? 0 : top + 2 * LABEL_HEIGHT;
  }
}

/** At round times, all in the owner's one unit. */
function ticksOf(tracks) {
  const least = Math.max(90 / tracks.scale, tracks.owner.leastTick ?? 0);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  const ticks = [];
  for (let n = Math.ceil(tracks.from / step); n * step <= tracks.to; n++) {
    ticks.push({ time: n * step, label: decimal(Math.abs(n * step), digits) });
  }
  return ticks;
}

function paintAxis(scene) {
  const { tracks, pen, theme } = scene;
  paintBox(scene, theme.back, 0, 0, tracks.width, AXIS_HEIGHT);
  paintBox(scene, theme.rule, 0, AXIS_HEIGHT - 1, tracks.width, 1);
  paintText(scene, theme.faint, tracks.owner.unit, 14, AXIS_HEIGHT / 2);
  for (const { time, label } of scene.ticks) {
    paintBox(scene, theme.rule, Math.round(tracks.xOf(time)), 4, 1, AXIS_HEIGHT - 4);
    paintText(scene, theme.faint, label, tracks.xOf(time) + 4, AXIS_HEIGHT / 2);
  }
  const room = (tracks.width - tracks.gutter) / tracks.length;
  const shown = tracks.to - tracks.from;
  if (shown < tracks.length)
    paintBox(scene, theme.accent, tracks.gutter + tracks.from * room, 0, Math.max(3, shown * room), 3);
  if (!tracks.measured) return;
  const [from, to] = [Math.min(...tracks.measured), Math.max(...tracks.measured)];
  pen.globalAlpha = 0.2;
  paintBox(scene, theme.accent, tracks.xOf(from), 0, (to - from) * tracks.scale, tracks.height);
  pen.globalAlpha = 1;
  paintBox(scene, theme.accent, tracks.xOf(from), 0, 96, AXIS_HEIGHT);
  paintText(scene, theme.back, tracks.owner.lengthText(to - from), tracks.xOf(from) + 5, AXIS_HEIGHT / 2);
}

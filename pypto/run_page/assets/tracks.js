"use strict";
// Rows of bars along a time axis, which can be zoomed and panned. The timeline and the pipes are each one of these.

const AXIS_HEIGHT = 22;

/**
 * A row has a `name`, a `height`, and `bars`, each with a `start` and an `end`; or it `isHeading`.
 * If it `isChain`, a line joins its bars.
 * The owner says what a bar is: its `colour`, `label`, `tooltip` and `state` ("plain", "dim", "faulty" or "chosen"),
 * and what it means to `choose` it.
 */
class Tracks {
  constructor(container, owner) {
    Object.assign(this, { container, owner, rows: [], length: 1, from: 0, to: 1, gutter: 150, width: 0, height: 0 });
    this.canvas = element("canvas", { tabindex: 0, role: "img", "aria-label": owner.description });
    this.spacer = element("div");
    container.classList.add("tracks");
    fill(container, this.canvas, this.spacer);
    container.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.arrange()).observe(container);
    this.listen();
  }

  /** `rowsFor(height)` gives the rows, which may share out the height that there is. */
  show(rowsFor, length) {
    this.rowsFor = rowsFor;
    if ((length || 1) !== this.length) [this.from, this.to, this.length] = [0, length || 1, length || 1];
    this.arrange();
  }

  arrange() {
    if (!this.container.clientHeight || !this.rowsFor) return;
    [this.width, this.height] = [this.container.clientWidth, this.container.clientHeight];
    this.rows = this.rowsFor(this.height - AXIS_HEIGHT);
    let top = AXIS_HEIGHT;
    for (const row of this.rows) [row.top, top] = [top, top + row.height];
    const names = this.rows.filter((row) => !row.isHeading).map((row) => row.name.length);
    this.gutter = clamp(greatest(names, (length) => length) * 6.7 + 24 || 0, 100, this.width / 3);
    this.spacer.style.height = `${Math.max(0, top - this.height)}px`;
    Object.assign(this.canvas, { width: this.width * devicePixelRatio, height: this.height * devicePixelRatio });
    Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
    paint(this);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.width) paint(this);
    });
  }

  get scale() {
    const MARGIN = 10;
    return (this.width - this.gutter - MARGIN) / (this.to - this.from);
  }

  xOf(time) {
    return this.gutter + (time - this.from) * this.scale;
  }

  timeAt(x) {
    return this.from + (x - this.gutter) / this.scale;
  }

  yOf(row) {
    return row.top - this.container.scrollTop;
  }

  view(from, to) {
    const span = clamp(to - from, Math.min(this.owner.leastSpan, this.length), this.length);
    this.from = clamp(from, 0, this.length - span);
    this.to = this.from + span;
    this.redraw();
  }

  zoom(factor, x = this.pointerX) {
    const pivot = x > this.gutter ? this.timeAt(x) : (this.from + this.to) / 2;
    const kept = Math.max(1 / factor, this.owner.leastSpan / (this.to - this.from));
    this.view(pivot - (pivot - this.from) * kept, pivot + (this.to - pivot) * kept);
  }

  pan(pixels) {
    this.view(this.from + pixels / this.scale, this.to + pixels / this.scale);
  }

  reset() {
    this.view(0, this.length);
  }

  zoomToSelection() {
    const stretch = this.owner.selectedStretch();
    if (stretch) this.view(stretch.start - lengthOf(stretch) / 4, stretch.end + lengthOf(stretch) / 4);
  }

  /** Pans and scrolls no further than it must. */
  reveal({ row, bar }) {
    const span = this.to - this.from;
    if (bar.end < this.from || bar.start > this.to) this.view(bar.start - span / 3, bar.start + (2 * span) / 3);
    this.container.scrollTop = clamp(
      this.container.scrollTop,
      row.top + row.height - this.height,
      row.top - AXIS_HEIGHT,
    );
  }

  /** The first bar that passes a test, with its row. The search starts at the bottom, below any summary. */
  find(test) {
    for (let n = this.rows.length - 1; n >= 0; n--) {
      const bar = this.rows[n].bars?.find(test);
      if (bar) return { row: this.rows[n], bar };
    }
    return null;
  }

  /** A bar under the pointer beats one beside it, and a thin one can be hit from 3 pixels away. */
  hit({ offsetX: x, offsetY: y }) {
    const row = this.rows.find((one) => this.yOf(one) <= y && y < this.yOf(one) + one.height);
    if (!row?.bars?.length || y < AXIS_HEIGHT) return null;
    if (x < this.gutter) return { row };
    const time = this.timeAt(x);
    const distance = (bar) => Math.max(0, bar.start - time, time - bar.end);
    const bar = row.bars.reduce((best, one) => (distance(one) <= distance(best) ? one : best));
    return distance(bar) * this.scale <= 3 ? { row, bar } : null;
  }

  choose(found) {
    this.cursor = found?.bar && found;
    this.owner.choose(found?.bar, found?.row);
  }

  /** Selects the next bar along the row, or the nearest one in the next row that has any. */
  step(across, down) {
    const rows = this.rows.filter((row) => row.bars?.length);
    const isCurrent = this.cursor && rows.includes(this.cursor.row) && this.owner.state(this.cursor.bar) === "chosen";
    const from = isCurrent ? this.cursor : this.find((bar) => this.owner.state(bar) === "chosen");
    const row = from ? rows[rows.indexOf(from.row) + down] : rows[0];
    if (!row) return;
    const nearest = () => greatest(row.bars, (bar) => -Math.abs(bar.start - (from?.bar.start ?? this.from)));
    const bar = from && across ? row.bars[row.bars.indexOf(from.bar) + across] : nearest();
    if (!bar) return;
    this.choose({ row, bar });
    this.reveal({ row, bar });
  }

  listen() {
    const { canvas } = this;
    onDrag(canvas, {
      start: (event) => (this.measured = event.shiftKey ? [this.timeAt(event.offsetX), 0] : null),
      move: (dx, dy, event) => {
        if (this.measured) this.measured[1] = this.timeAt(event.offsetX);
        else this.container.scrollTop -= dy;
        this.pan(this.measured ? 0 : -dx);
      },
      end: () => {
        if (this.measured) this.view(Math.min(...this.measured), Math.max(...this.measured));
        this.measured = null;
      },
    });
    const wheel = (event) => {
      if (event.offsetX < this.gutter) return;
      event.preventDefault();
      showTooltip();
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX || event.deltaY);
      else this.zoom(wheelZoom(event), event.offsetX);
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
    canvas.addEventListener("pointermove", (event) => {
      this.pointerX = event.offsetX;
      const found = event.buttons ? null : this.hit(event);
      canvas.style.cursor = found?.bar ? "pointer" : "grab";
      showTooltip(
        event,
        found && (found.bar ? this.owner.tooltip(found.bar, found.row) : found.row.name && [found.row.name]),
      );
    });
    canvas.addEventListener("pointerleave", () => {
      this.pointerX = undefined;
      showTooltip();
    });
    canvas.addEventListener("click", (event) => this.choose(this.hit(event)));
    canvas.addEventListener("dblclick", () => this.zoomToSelection());
  }
}

const zoomTools = (view) => [
  tool("+", () => view.zoom(1.6), "Zoom in (W)"),
  tool("−", () => view.zoom(1 / 1.6), "Zoom out (S)"),
  tool("Show all", () => view.reset(), "Show all (0)"),
];

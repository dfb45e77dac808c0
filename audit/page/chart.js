// Traffic over time. Selecting bars, by pointer or keyboard, filters to their period.

const STEPS_MS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500,
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60000),
];
const BAR_PIXELS = 8;
const TICK_PIXELS = 100;
const MEASURES = {
  events: {
    series: [["other", "Other"], ["allow", "Allowed"], ["observe", "Observed"], ["deny", "Denied"]],
    format: COMPACT.format,
  },
  bytes: { series: [["received", "Received"], ["sent", "Sent"]], format: bytesText },
};

// The smallest round length of time that is at least `least`, and a multiple of `unit`.
function roundStep(least, unit = 1) {
  const days = Math.max(DAY_MS, unit);
  return STEPS_MS.find((step) => step >= least && step % unit === 0) ??
    Math.ceil(least / days) * days;
}

function barsOf(entries, from, to, most) {
  const step = roundStep((to - from) / most);
  const offset = zoneOffset(from);
  const start = Math.floor((from + offset) / step) * step - offset;
  const bars = Array.from({ length: Math.ceil((to - start) / step) }, (_, index) =>
    ({ from: start + index * step, ...blankTraffic(), other: 0, findings: 0 }));
  for (const entry of entries) {
    const bar = bars[Math.floor((entry.time - start) / step)];
    addTraffic(bar, entry);
    if (!decisionOf(entry)) bar.other += entry.count;
    if (entry.event === "finding") bar.findings += entry.count;
  }
  return { bars, step };
}

function barElement(bar, series, tallest) {
  return element("div", bar.findings ? "slot flagged" : "slot", series.map(([key]) => {
    if (!bar[key]) return null;
    const part = element("i", key);
    part.style.height = percent(bar[key], tallest);
    return part;
  }));
}

function tickElements(bars, step, width, log) {
  const every = roundStep((bars.length * step * TICK_PIXELS) / width, step);
  const offset = zoneOffset(bars[0].from);
  const clock = (time) =>
    preciseClockText(time).slice(0, every < 1000 ? 12 : every < 60000 ? 8 : 5);
  return bars.map((bar, index) => {
    if ((bar.from + offset) % every) return null;
    const tick = element("span", "", every < 60000 ? clock(bar.from) :
      whenText(bar.from, log, clock));
    tick.style.left = percent(index, bars.length);
    return (1 - index / bars.length) * width > TICK_PIXELS * 0.8 || index === 0 ? tick : null;
  });
}

function selectionText(chosen, step) {
  const sum = (key) => chosen.reduce((total, bar) => total + bar[key], 0);
  const [from, to] = [chosen[0].from, chosen.at(-1).from + step];
  return joined([
    periodText(from, to, step < 1000 ? preciseClockText : clockText),
    `${GROUPED.format(sum("allow"))} allowed`,
    sum("observe") && `${GROUPED.format(sum("observe"))} observed`,
    `${GROUPED.format(sum("deny"))} denied`,
    `${bytesText(sum("sent"))} sent`,
    `${bytesText(sum("received"))} received`,
    sum("findings") && counted(sum("findings"), "finding"),
  ]);
}

function createChart(log, change) {
  const plot = byId("plot");
  let measure = "events";
  let entries = [];
  let filter = NO_FILTER;
  let bars = [];
  let step = 1;
  let selection = null;
  let isDragging = false;

  function select(anchor, cursor = anchor) {
    selection = anchor === null ? null :
      { anchor, cursor, first: Math.min(anchor, cursor), last: Math.max(anchor, cursor) };
    bars.forEach((_, index) => plot.children[index].classList.toggle("chosen",
      selection !== null && index >= selection.first && index <= selection.last));
    fill(byId("readout"), selection ?
      selectionText(bars.slice(selection.first, selection.last + 1), step) :
      joined([
        `Each bar is ${durationText(step)}`,
        measure === "bytes" && "bytes count when their connection closes",
        "drag, or use the arrow keys and Enter, to select a period",
      ]));
  }

  function applySelection() {
    change({ from: bars[selection.first].from, to: bars[selection.last].from + step });
  }

  function draw() {
    const { series, format } = MEASURES[measure];
    const width = Math.max(plot.clientWidth, TICK_PIXELS);
    const from = filter.from ?? Math.min(log.first, filter.to ?? Infinity);
    const to = Math.max(filter.to ?? log.last + 1, from + 1);
    ({ bars, step } = barsOf(entries, from, to, width / BAR_PIXELS));
    const tallest = Math.max(...bars.map((bar) =>
      series.reduce((sum, [key]) => sum + bar[key], 0)));
    const keys = [...series, ["findings", "Finding"]].filter(([key]) =>
      bars.some((bar) => bar[key]));

    fill(plot, bars.map((bar) => barElement(bar, series, tallest)),
      !tallest && element("p", "empty", `No ${measure} to show.`));
    fill(byId("scale"), [tallest, 0].map((value) =>
      element("span", "", tallest && format(value))));
    fill(byId("axis"), log.entries.length && tickElements(bars, step, width, log));
    fill(byId("legend"), keys.map(([key, label]) => element("span", "", element("i", key), label)));
    for (const name of Object.keys(MEASURES)) {
      byId(`by-${name}`).setAttribute("aria-pressed", name === measure);
    }
    byId("all-time").hidden = filter.from === null && filter.to === null;
    select(null);
  }

  function barAt(event) {
    const { left, width } = plot.getBoundingClientRect();
    return clamp(Math.floor(((event.clientX - left) / width) * bars.length), 0, bars.length - 1);
  }

  function abandon() {
    isDragging = false;
    select(null);
  }

  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    isDragging = true;
    plot.setPointerCapture(event.pointerId);
    select(barAt(event));
  });
  plot.addEventListener("pointermove", (event) =>
    select(isDragging && selection ? selection.anchor : barAt(event), barAt(event)));
  plot.addEventListener("pointerup", () => {
    if (isDragging && selection) applySelection();
    isDragging = false;
  });
  for (const name of ["pointerleave", "pointercancel", "blur"]) {
    plot.addEventListener(name, abandon);
  }
  plot.addEventListener("keydown", (event) => {
    const at = selection?.cursor;
    const target = new Map([
      ["ArrowLeft", (at ?? bars.length) - 1], ["ArrowRight", (at ?? -1) + 1],
      ["Home", 0], ["End", bars.length - 1],
    ]).get(event.key);
    if (target !== undefined) {
      const cursor = clamp(target, 0, bars.length - 1);
      select(event.shiftKey && selection ? selection.anchor : cursor, cursor);
      event.preventDefault();
    } else if (event.key === "Enter" && selection) {
      applySelection();
    } else if (event.key === "Escape") {
      abandon();
    }
  });
  for (const name of Object.keys(MEASURES)) {
    byId(`by-${name}`).addEventListener("click", () => {
      measure = name;
      draw();
    });
  }
  byId("all-time").addEventListener("click", () => {
    change({ from: null, to: null });
    plot.focus();
  });
  window.addEventListener("resize", draw);

  return (matching, inForce) => {
    entries = matching;
    filter = inForce;
    draw();
  };
}

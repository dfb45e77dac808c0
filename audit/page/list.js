// The list of events. Only the rows in view exist.

// Browsers cap an element's height. Past this, a pixel of scrolling moves the rows by more.
const LIST_PIXELS_MAX = 8000000;

// An ID starts with its sandbox's name, so its end is what tells runs apart.
function shortId({ id, sandbox }) {
  return id.startsWith(`${sandbox}-`) ? id.slice(sandbox.length + 1) : id;
}

function eventRow(entry, log) {
  const row = element("div", "row",
    element("time", "", whenText(entry.time, log, preciseClockText)),
    element("span", "run", shortId(entry.run)),
    element("span", "kind", entry.event),
    element("span", "", entryBadge(entry)),
    element("span", "what", summaryOf(entry)));
  row.setAttribute("role", "option");
  return row;
}

function createList(log, detail) {
  const list = byId("list");
  const rows = byId("rows");
  let entries = [];
  let active = -1;
  let drawn = new Map();

  function geometry() {
    const rowHeight = parseFloat(getComputedStyle(list).getPropertyValue("--row-height"));
    const full = entries.length * rowHeight;
    const height = Math.min(full, LIST_PIXELS_MAX);
    rows.style.height = `${height}px`;
    const view = list.clientHeight;
    const ratio = full > height ? (full - view) / (height - view) : 1;
    return { rowHeight, view, ratio, offset: list.scrollTop * ratio };
  }

  function draw() {
    const { rowHeight, view, offset } = geometry();
    const end = Math.min(entries.length, Math.ceil((offset + view) / rowHeight) + 2);
    const wanted = new Map();
    for (let index = Math.max(0, Math.floor(offset / rowHeight) - 2); index < end; index++) {
      const row = drawn.get(index) ?? eventRow(entries[index], log);
      row.id = `row-${index}`;
      row.style.top = `${list.scrollTop + index * rowHeight - offset}px`;
      row.setAttribute("aria-posinset", index + 1);
      row.setAttribute("aria-setsize", entries.length);
      row.setAttribute("aria-selected", index === active);
      wanted.set(index, row);
    }
    // Replacing a row between a button's press and its release would lose the click.
    const fresh = [...wanted.values()];
    const isSame = fresh.length === rows.children.length &&
      fresh.every((row, index) => row === rows.children[index]);
    if (!isSame) fill(rows, fresh);
    drawn = wanted;
    if (drawn.has(active)) list.setAttribute("aria-activedescendant", `row-${active}`);
    else list.removeAttribute("aria-activedescendant");
  }

  function activate(index) {
    const { rowHeight, view, ratio, offset } = geometry();
    active = index;
    if (index >= 0) {
      list.scrollTop = clamp(offset, (index + 1) * rowHeight - view, index * rowHeight) / ratio;
    }
    draw();
  }

  // An entry out of view comes to the middle, among what happened before and after it.
  function mark(entry) {
    const { rowHeight, view, ratio } = geometry();
    const index = entries.indexOf(entry);
    const first = index - Math.floor(view / rowHeight / 2);
    if (index >= 0 && !drawn.has(index)) list.scrollTop = (first * rowHeight) / ratio;
    activate(index);
  }

  list.addEventListener("scroll", draw);
  new ResizeObserver(draw).observe(list);
  list.addEventListener("click", (event) => {
    const row = event.target.closest(".row");
    if (row) detail.show(entries[row.getAttribute("aria-posinset") - 1]);
  });
  list.addEventListener("keydown", (event) => {
    const { rowHeight, view, offset } = geometry();
    const page = Math.floor(view / rowHeight);
    const move = new Map([
      ["ArrowDown", 1], ["ArrowUp", -1], ["PageDown", page], ["PageUp", -page],
      ["End", Infinity], ["Home", -Infinity],
    ]).get(event.key);
    if (move) {
      const from = drawn.has(active) ? active : Math.ceil(offset / rowHeight) - 1;
      activate(clamp(from + move, 0, entries.length - 1));
      if (detail.isOpen()) detail.show(entries[active]);
    } else if (event.key === "Enter" && active >= 0) {
      detail.open(entries[active]);
    } else {
      return;
    }
    event.preventDefault();
  });
  byId("events-section").classList.toggle("dated", log.spansDays);
  byId("events-section").classList.toggle("many-runs", log.runs.length > 1);

  return {
    mark,
    show(matching, filter) {
      const marked = entries[active];
      const isShare = isFiltered(filter) && filter.event !== "seal";
      entries = matching;
      drawn = new Map();
      fill(byId("matches"),
        isShare && `${GROUPED.format(entries.length)} of `,
        counted(isShare ? log.eventCount : entries.length, "record"));
      fill(byId("no-events"),
        log.entries.length ? "No event matches the filters." : "The log has no events.");
      byId("no-events").hidden = entries.length > 0;
      list.hidden = entries.length === 0;
      list.scrollTop = 0;
      mark(marked);
    },
  };
}

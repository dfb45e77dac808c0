// One record in full, with the lookup, rule, connection and evidence that belong to it.

const RELATED_SHOWN = 30;
const CONTEXT_MS = 30000;

function detailPart(title, ...content) {
  return element("div", "part", element("h3", "", title), ...content);
}

// Of a long list, the first, the last and those around `current`.
function relatedList(entries, current, open) {
  const start = Math.max(0, entries.indexOf(current) - RELATED_SHOWN / 2);
  const shown = entries.filter((_, index) => index === 0 || index === entries.length - 1 ||
    (index >= start && index < start + RELATED_SHOWN));
  const items = shown.map((entry) => {
    const item = button("item step", () => open(entry),
      element("time", "", preciseClockText(entry.time)),
      element("span", "kind", entry.event),
      entryBadge(entry),
      element("span", "what", summaryOf(entry)));
    item.setAttribute("aria-current", entry === current);
    return element("li", "", item);
  });
  const rest = entries.length - shown.length;
  return [listFrame(items), rest && element("p", "notes", `${counted(rest, "record")} not shown.`)];
}

function rulePart({ record, verdict }, entry) {
  return detailPart(record === entry.record ? "Rule" : "Rule for the connection",
    element("p", "", badge(verdict), " ",
      record.rule ? element("code", "", asText(record.rule)) : "No rule is named."),
    record.reason && element("p", "notes", asText(record.reason)));
}

function runPart(run, { start, policy }) {
  const { user, node, tenant, labels, argv } = start?.record ?? {};
  const pairs = [
    ["ID", run.id],
    ["Sandbox", run.sandbox],
    ["Started", start && momentText(start.time)],
    ["By", joined([asText(user), asText(node)], " on ")],
    ["Tenant", asText(tenant)],
    ["Labels", asText(labels)],
    ["Command", commandText(argv)],
    ["Policy", asText(policy?.record.policy)],
  ];
  return detailPart("Run", element("dl", "", definitions(pairs.filter(([, value]) => value))));
}

function detailActions(entry, change) {
  const second = entry.time - (entry.time % 1000);
  const only = (label, filter) => button("plain", () => change({ ...NO_FILTER, ...filter }), label);
  return element("p", "actions",
    only("The minute around it", { from: second - CONTEXT_MS, to: second + CONTEXT_MS }),
    entry.host && only("This host", { host: entry.host }),
    only("This run", { run: entry.run }));
}

function detailContent(entry, change, open) {
  const related = relatedTo(entry);
  const { lookup, decider, connection, evidence } = related;
  const listPart = (title, entries) =>
    entries.length && detailPart(title, ...relatedList(entries, entry, open));
  const missing = related.refCount - evidence.length;
  const fields = Object.entries(entry.record).map(([field, value]) => [field, asText(value)]);
  return [
    element("div", "part",
      element("p", "notes", `${momentText(entry.time)} ${offsetText(entry.time)}`),
      element("p", "lead", subjectOf(entry)),
      element("p", "", notesOf(entry)),
      detailActions(entry, change)),
    listPart("Evidence", evidence),
    missing > 0 && element("p", "part notes", `Not on this page: ${counted(missing, "record")} ` +
      "of evidence."),
    listPart("Cited by", related.findings),
    listPart("Lookup", lookup ? [lookup] : []),
    decider && rulePart(decider, entry),
    listPart("Connection", connection),
    listPart("Connections that followed", related.followers),
    runPart(entry.run, related),
    detailPart("Record", element("dl", "fields", definitions(fields))),
  ];
}

function createDetail(change, onShow) {
  const pane = byId("detail");
  let opener = null;

  function show(entry) {
    if (!pane.contains(document.activeElement)) opener = document.activeElement;
    fill(byId("detail-title"), eventTitle(entry), " ", entryBadge(entry));
    fill(byId("detail-body"), detailContent(entry, change, open));
    pane.hidden = false;
    pane.scrollTop = 0;
    onShow(entry);
  }

  function open(entry) {
    show(entry);
    pane.focus({ preventScroll: true });
  }

  function close() {
    const hadFocus = pane.contains(document.activeElement);
    pane.hidden = true;
    if (hadFocus) (opener?.isConnected ? opener : byId("list")).focus({ preventScroll: true });
  }

  byId("close").addEventListener("click", close);
  document.addEventListener("keydown", (event) => event.key === "Escape" && close());
  return { show, open, isOpen: () => !pane.hidden };
}

// Holds the filter, and redraws every view when it changes.

function scopeText(log) {
  if (!log.entries.length) return "No events";
  const [run] = log.runs;
  return joined([
    log.runs.length === 1 ? `Run ${run.id}` : counted(log.runs.length, "run"),
    periodText(log.first, log.last),
    `times in ${zoneText(log.first, log.last)}`,
  ]);
}

function main() {
  const log = readLog(byId("records").textContent);
  const detail = createDetail(change, (entry) => list.mark(entry));
  const list = createList(log, detail);
  const showControls = createControls(log, change);
  const showPanels = createPanels(log, change, detail.open);
  const showChart = createChart(log, change);
  let filter = NO_FILTER;

  function change(changes) {
    filter = { ...filter, ...changes };
    const entries = filterEntries(log, filter);
    showControls(filter);
    showPanels(entries, filter);
    showChart(entries, filter);
    list.show(entries, filter);
  }

  byId("records").remove();
  fill(byId("scope"), scopeText(log));
  showChecks(JSON.parse(byId("checks").textContent), log.unreadable);
  change(NO_FILTER);
}

main();

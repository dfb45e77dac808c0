// Reads the records into entries, in order of time, and sorts them into runs.

const NO_SECRETS = Object.freeze([]);

function parseRecord(line) {
  try {
    const record = JSON.parse(line);
    return typeof record?.event === "string" ? record : null;
  } catch {
    return null;
  }
}

function newEntry(record, run, time) {
  return {
    record,
    run,
    time,
    place: run.entries.length,
    event: record.event,
    verdict: asText(record.verdict),
    host: asText(record.host ?? record.ip),
    secrets: Array.isArray(record.secrets) ? record.secrets.map(asText) : NO_SECRETS,
    count: asAmount(record.count) || 1,
    // An `http` record repeats bytes that its connection's `close` has too.
    sent: record.event === "close" ? asAmount(record.sent) : 0,
    received: record.event === "close" ? asAmount(record.received) : 0,
    searchText: null,
  };
}

function readLog(text) {
  const entries = [];
  const runs = [];
  const latestRuns = new Map();
  let unreadable = 0;

  for (const line of text.split("\n")) {
    if (!line) continue;
    const record = parseRecord(line);
    const time = record ? Date.parse(asText(record.time)) : NaN;
    if (Number.isNaN(time)) {
      unreadable++;
      continue;
    }
    const id = asText(record.run);
    let run = latestRuns.get(id);
    // An ID can recur, and then `seq` and `conn` count from 1 again.
    if (!run || record.event === "start") {
      run = { id, sandbox: asText(record.sandbox), began: time, entries: [] };
      latestRuns.set(id, run);
      runs.push(run);
    }
    const entry = newEntry(record, run, time);
    run.entries.push(entry);
    entries.push(entry);
  }
  entries.sort((a, b) => a.time - b.time);
  runs.sort((a, b) => a.began - b.began);
  const first = entries[0]?.time ?? Date.now();
  const last = entries.at(-1)?.time ?? first;
  const eventCount = entries.reduce((sum, entry) => sum + (entry.event !== "seal"), 0);
  const spansDays = dateText(first) !== dateText(last);
  return { entries, runs, unreadable, first, last, eventCount, spansDays };
}

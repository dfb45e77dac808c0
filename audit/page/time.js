// Writes and reads times in the browser's zone.

const DAY_MS = 86400000;
const TYPED_MOMENT =
  /^(?:(\d{4})-(\d\d)-(\d\d))?[ T]?(?:([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{3}))?)?)?$/;

function padded(number, width = 2) {
  return String(number).padStart(width, "0");
}

function dateText(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())}`;
}

function clockText(time) {
  const date = new Date(time);
  return `${padded(date.getHours())}:${padded(date.getMinutes())}:${padded(date.getSeconds())}`;
}

function preciseClockText(time) {
  return `${clockText(time)}.${padded(new Date(time).getMilliseconds(), 3)}`;
}

function momentText(time) {
  return `${dateText(time)} ${preciseClockText(time)}`;
}

function periodText(from, to, clock = clockText) {
  const endDate = dateText(to) === dateText(from) ? "" : `${dateText(to)} `;
  return `${dateText(from)} ${clock(from)} to ${endDate}${clock(to)}`;
}

function zoneOffset(time) {
  return -new Date(time).getTimezoneOffset() * 60000;
}

function offsetText(time) {
  const minutes = zoneOffset(time) / 60000;
  const size = Math.abs(minutes);
  return `UTC${minutes < 0 ? "-" : "+"}${padded(Math.floor(size / 60))}:${padded(size % 60)}`;
}

function zoneText(from, to) {
  const offsets = [...new Set([offsetText(from), offsetText(to)])].join(", then ");
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return zone === "UTC" ? zone : `${zone} (${offsets})`;
}

function timeOfDay(time) {
  return (time + zoneOffset(time)) % DAY_MS;
}

// What was typed stands for a period: "14:32" is that whole minute. Null if it is not a time.
function readMoment(text) {
  const match = text && TYPED_MOMENT.exec(text);
  if (!match) return null;
  const [year, month, day, ...clock] = match.slice(1).map((digits) => digits && Number(digits));
  const [hour = 0, minute = 0, second = 0, ms = 0] = clock;
  if (year !== undefined && new Date(year, month - 1, day).getMonth() !== month - 1) return null;
  return {
    date: year === undefined ? null : new Date(year, month - 1, day),
    clock: [hour, minute, second, ms],
    sinceMidnight: ((hour * 60 + minute) * 60 + second) * 1000 + ms,
    length: [DAY_MS, 0, 60000, 1000, 1][clock.filter((part) => part !== undefined).length],
  };
}

// Without a date, a time means the last day on which the log covers it.
function periodOf(moment, log) {
  const on = (date) => new Date(date).setHours(...moment.clock);
  let from = on(moment.date ?? log.last);
  if (!moment.date && from > log.last && dateText(log.first) !== dateText(log.last)) {
    from = on(new Date(from).setDate(new Date(from).getDate() - 1));
  }
  const isDay = moment.length === DAY_MS;
  return { from, to: isDay ? new Date(from).setHours(24) : from + moment.length };
}

// Puts the common cron expressions into words.

const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const NICKNAMES = {
  "@HOURLY": "0 * * * *",
  "@DAILY": "0 0 * * *",
  "@MIDNIGHT": "0 0 * * *",
  "@WEEKLY": "0 0 * * 0",
  "@MONTHLY": "0 0 1 * *",
  "@YEARLY": "0 0 1 1 *",
  "@ANNUALLY": "0 0 1 1 *",
};

const isBelow = (field, limit) => /^\d+$/.test(field) && field < limit;

/** A step that does not divide its range starts again at the range's end, so it is not "every" so long. */
function evenStep(field, range) {
  const step = field === "*" ? 1 : Number(field.match(/^\*\/(\d+)$/)?.[1]);
  return range % step === 0 ? step : null;
}

/** Null for an expression that has no short, exact wording. */
export function cronWords(expression) {
  const text = expression.trim().toUpperCase();
  const [minute, hour, ...date] = (NICKNAMES[text] ?? text).split(/\s+/);
  if (date.length !== 3) return null;
  if (isBelow(minute, 60) && isBelow(hour, 24)) {
    const days = daysIn(...date);
    return days && `${days} at ${Number(hour)}:${minute.padStart(2, "0")}`;
  }
  const [minutes, hours] = [evenStep(minute, 60), evenStep(hour, 24)];
  const every = (step, unit) => (step === 1 ? `Every ${unit}` : `Every ${step} ${unit}s`);
  if (date.some((field) => field !== "*")) return null;
  if (minutes && hours === 1) return every(minutes, "minute");
  if (!hours || !isBelow(minute, 60)) return null;
  return `${every(hours, "hour")}${Number(minute) ? `, at ${Number(minute)} past` : ""}`;
}

function daysIn(day, month, weekday) {
  if (month !== "*") return `${day} ${month} ${weekday}` === "1 1 *" ? "Every January 1" : null;
  if (weekday === "*") {
    if (day === "*") return "Every day";
    if (day === "L") return "On the last day of each month";
    return isBelow(day, 32) && day > 0 ? `On day ${Number(day)} of each month` : null;
  }
  if (day !== "*") return null;
  if (weekday === "MON-FRI" || weekday === "1-5") return "Every weekday";
  const dayOf = (each) =>
    isBelow(each, 8) ? DAYS[each % 7] : DAYS.find((name) => name.slice(0, 3).toUpperCase() === each);
  const names = weekday.split(",").map(dayOf);
  return names.every(Boolean) ? `Every ${new Intl.ListFormat("en").format(names)}` : null;
}

-- Returns the time and a batch of the due schedules, which it hides from other workers for `lease`.

local rows = {}
for _, name in ipairs(due('schedules-due', nil, now, BATCH_UNITS / 5)) do
  if batch_full() then break end
  local fields = call('HMGET', key('schedule', name), 'revision', 'due', 'definition')
  fields[4] = call('GET', key('schedule-files', name))
  add_work(1, #fields[3] + #fields[4])
  call('ZADD', key('schedules-due'), now + args.lease, name)
  rows[#rows + 1] = {name, fields}
end
return ok(now, rows)

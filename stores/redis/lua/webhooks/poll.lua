-- Registers a worker's endpoints, and says of each whether the feed has changes to read and whether a delivery is due.
-- `list` has five values for each: name, server, statuses, tenant and give-up time. A new one starts at `since`.

run_even_if_full()

local answers = {}
for i = 1, #list, 5 do
  local name, record = list[i], key('webhook', list[i])
  if call('SADD', key('webhooks'), name) == 1 then
    call('HSET', record, 'cursor', string.format('%d-0', math.max(0, number(args.since or now) - 1)))
  end
  local cursor, seen, reading, probe, last_error = unpack(call('HMGET', record, 'cursor', 'seen', 'reading', 'probe', 'error'))
  if args.since or math.abs(now - number(seen)) > 5000 then
    call('HSET', record, 'seen', now, 'server', list[i + 1], 'statuses', list[i + 2], 'tenant', list[i + 3])
  end

  -- Elsewhere a delivery gives up when an attempt fails. Most of a paused endpoint's get no attempt.
  local paused = is_paused(name)
  while paused and not batch_full() do
    local oldest = first_delivery('pending', name)
    if not oldest or now < oldest.queued + list[i + 4] then break end
    give_up(oldest, oldest.error or 'Not sent, since the endpoint was paused after this error: ' .. last_error)
  end

  local unread = now >= number(reading) and not is_full('pending', name) and first_unread(cursor)
  local sendable = (not paused or now >= number(probe)) and #due('webhook-due', name, now, 1) > 0
  answers[#answers + 1] = {unread and 1 or 0, sendable and 1 or 0}
end
return ok(answers)

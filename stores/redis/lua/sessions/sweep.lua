-- Handles one batch of everything that is due: lost messages, expired leases, dead workers, timers, deferred tasks
-- and idle sessions. `list` is pairs of a queue's name and whether the broker's queue is empty.

run_even_if_full()

-- Iterates over the due members of a sorted set until the batch is full. Each must add a unit of work.
local function batch(kind, name, until_millis, from_millis)
  local members, index = due(kind, name, until_millis, BATCH_UNITS, from_millis), 0
  return function()
    index = index + 1
    if not batch_full() then return members[index] end
  end
end

-- Resend lost messages, with backoff. A message is lost if its queue is empty, or a later one was claimed.
for i = 1, #list, 2 do
  local lost_before = list[i + 1] == '1' and now or number(call('HGET', key('claimed'), list[i]))
  lost_before = math.min(lost_before, now) -- after the clock has stepped back, a resent job would be due again at once
  for _, offset in ipairs({0, FILTERED_OFFSET}) do
    for id in batch('ready', list[i], offset + lost_before, offset) do
      local job = load('job', id)
      update(job, {hints = number(job.hints) + 1})
      enqueue(job, math.min(REPUBLISH_FIRST * 2 ^ job.hints, REPUBLISH_LAST))
    end
  end
end

if args.take_over then
  for id in batch('leases', nil, now) do
    local job = load('job', id)
    release_lease(job)
    update(job, {orphaned = 1, crashes = number(job.crashes) + 1, rank = 0})
    make_ready(job, 'worker_lost')
    call('HINCRBY', key('counts'), 'takeovers', 1)
  end
  for id in batch('heartbeats', nil, now) do
    add_work(1)
    call('ZREM', key('heartbeats'), id)
    call('ZREM', key('schedulers'), id)
    call('HDEL', key('workers'), id)
    call('HDEL', key('claimed'), 'counted ' .. id)
  end
end

for id in batch('timers', nil, now) do
  local job = load('job', id)
  call('ZREM', key('timers'), id)
  if job.started then make_ready(job) else join_session(job) end
end

local more_to_wake = wake_waitlists()

for task in batch('deferred', nil, now) do resume(task) end
for name in batch('idle', nil, now) do purge_session(name) end

-- What this sweep has left is for the next sweep, of any worker.
while #deferred > 0 do call('ZADD', key('deferred'), 'XX', 0, table.remove(deferred)) end

local oldest_kept = math.max(0, now - FEED_MILLIS) -- a test's clock may read 0
call('XTRIM', key('changes'), 'MINID', '~', string.format('%d', oldest_kept))
call('XTRIM', key('changes'), 'MAXLEN', '~', FEED_LENGTH)
-- Drop a cursor that is older than the whole feed: without one, the consumer starts at the same place.
local consumer = call('HRANDFIELD', key('consumers'))
if consumer and #call('XRANGE', key('changes'), '-', call('HGET', key('consumers'), consumer), 'COUNT', 1) == 0 then
  call('HDEL', key('consumers'), consumer)
  call('UNLINK', key('unacknowledged', consumer)) -- an expiry would free a large set in one go
end
return ok(call('SRANDMEMBER', key('garbage'), SWEEP_BATCH), (more_to_wake or batch_full()) and 1 or 0)

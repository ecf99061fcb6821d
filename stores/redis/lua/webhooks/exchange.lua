-- Records the outcomes of a worker's attempts, and claims up to `room` deliveries for it, under the token `claim`.
-- `list` has four values for each outcome: the delivery's id, its claim, the error or '', and the back-off.

run_even_if_full()
local name, record, due_key = args.name, key('webhook', args.name), key('webhook-due', args.name)
if call('EXISTS', record) == 0 then return ok({}) end

local function schedule_probe()
  local doublings = math.min(30, call('HINCRBY', record, 'probes', 1) - 1)
  call('HSET', record, 'probe', now + math.min(args.backoff * 2 ^ doublings, tonumber(args.max_pause)))
end

local function record_failure(delivery, error, backoff)
  call('HSET', record, 'error', error, 'errored', now)
  call('HINCRBY', record, 'errors', 1)
  -- Only first attempts count, so that a few deliveries which always fail never pause the endpoint.
  if not delivery.error and call('HINCRBY', record, 'streak', 1) == tonumber(args.pause_after) then schedule_probe() end
  local deadline = delivery.queued + args.give_up
  if now >= deadline then return give_up(delivery, error) end
  update(delivery, {error = error, claim = false})
  call('ZADD', due_key, math.min(now + backoff, deadline), delivery.job)
end

local delivered = 0
for i = 1, #list, 4 do
  local delivery = load_delivery(list[i])
  if delivery and list[i + 2] == '' then
    delete_delivery(delivery)
    delivered = delivered + 1
  elseif delivery and delivery.claim == list[i + 1] then -- or this is a resend, or the claim has expired
    record_failure(delivery, list[i + 2], tonumber(list[i + 3]))
  end
end
if delivered > 0 then
  call('HINCRBY', record, 'delivered', delivered)
  call('HSET', record, 'succeeded', now, 'streak', 0, 'probes', 0)
end

-- One job for a paused endpoint. The newest is preferred, since the receiver may be refusing only the older ones.
local function choose_probe()
  local probe, newest = unpack(call('HMGET', record, 'probe', 'newest'))
  if now < number(probe) then return {} end
  local newest_due = newest and call('ZSCORE', due_key, newest)
  local jobs = newest_due and tonumber(newest_due) <= now and {newest} or due('webhook-due', name, now, 1)
  if #jobs > 0 then
    call('HDEL', record, 'newest')
    schedule_probe()
  end
  return jobs
end

local claimed, room = {}, tonumber(args.room)
if room == 0 then return ok(claimed) end
work = 0 -- the outcomes are few, and must not use up the batch
for _, job in ipairs(is_paused(name) and choose_probe() or due('webhook-due', name, now, room)) do
  if batch_full() then break end
  local delivery = load_delivery(call('LINDEX', line_key(name, job), 0))
  update(delivery, {claim = args.claim, attempts = delivery.attempts + 1, attempted = now})
  call('ZADD', due_key, now + args.lease, job)
  add_work(0, tonumber(delivery.bytes))
  claimed[#claimed + 1] = {delivery.id, delivery.tenant or '', delivery.attempts, call('HGET', delivery.key, 'body')}
end
return ok(claimed)

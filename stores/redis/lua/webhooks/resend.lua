-- Makes failed deliveries pending again: the one with `id`, or else a batch of those with a serial up to `last`.
-- Returns how many, and for a batch the `last` to pass next time. Returns nothing if `id` is unknown.

local record = key('webhook', args.name)
local last = args.last or call('HGET', record, 'serial') or '0'
local ids = args.id and {args.id} or due('webhook-failed', args.name, last, BATCH_UNITS)

local count = 0
for _, id in ipairs(ids) do
  local delivery = load_delivery(id)
  if not delivery or delivery.webhook ~= args.name then return ok() end
  if delivery.failed then
    if count == 0 then call('HSET', record, 'probe', 0, 'probes', 0) end -- a paused endpoint is tried at once
    remove_from_list(delivery)
    update(delivery, {queued = now, attempts = 0, failed = false, error = false, attempted = false})
    add_pending(delivery)
    count = count + 1
  end
end
return ok(count, last)

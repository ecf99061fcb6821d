-- Stores the deliveries for the feed's entries from `after` to `last`, and moves the endpoint's cursor there.
-- `list` has seven values for each: id, job, tenant, the id of the tenant's feed, type, time and body.

local record = key('webhook', args.name)
if call('HGET', record, 'cursor') ~= args.after then return ok() end -- a resend, or another worker was quicker
call('HSET', record, 'cursor', args.last, 'reading', 0)

local newest
for i = 1, #list, 7 do
  local id, job, tenant, feed, kind, time, body = unpack(list, i, i + 6)
  tenant = tenant ~= '' and tenant
  local state = tenant and call('HMGET', key('tenant', tenant), 'id', 'erasing')
  if not tenant or (state[1] == feed and not state[2]) then -- or the tenant has been erased since the read
    local delivery = {key = key('delivery', id), id = id}
    if call('EXISTS', delivery.key) == 0 then
      update(delivery, {
        webhook = args.name, job = job, tenant = tenant, type = kind, time = time, body = body, bytes = #body,
        queued = now, attempts = 0,
      })
      if tenant then call('SADD', key('deliveries', tenant), id) end
      add_pending(delivery)
      newest = job
    end
  end
end
if newest then call('HSET', record, 'newest', newest) end
return ok()

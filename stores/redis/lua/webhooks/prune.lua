-- Deletes a batch of what is older than `keep`: failed deliveries, and endpoints that no worker has had since.
-- Returns 1 if there may be more.

run_even_if_full()
for _, name in ipairs(call('SMEMBERS', key('webhooks'))) do
  if call('HGET', key('webhook', name), 'seen') + args.keep <= now then delete_endpoint(name) end
  while not batch_full() do
    local id = call('ZRANGE', key('webhook-failed', name), 0, 0)[1]
    if not id or call('HGET', key('delivery', id), 'failed') + args.keep > now then break end
    drop_failed(load_delivery(id))
  end
end
return ok(batch_full() and 1 or 0)

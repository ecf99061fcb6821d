-- Each endpoint's name, fields, counts and state.

local endpoints = {}
for _, name in ipairs(call('SMEMBERS', key('webhooks'))) do
  local oldest = first_delivery('pending', name)
  endpoints[#endpoints + 1] = {
    name, call('HGETALL', key('webhook', name)),
    call('ZCARD', key('webhook-pending', name)), call('ZCARD', key('webhook-failed', name)),
    oldest and oldest.queued or '', is_paused(name) and 1 or 0, is_full('pending', name) and 1 or 0,
  }
end
return ok(now, endpoints)

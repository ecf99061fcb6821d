-- Each endpoint's name, fields, counts and state.

-- Since when the oldest pending delivery has waited, or the oldest change that no worker has read for the endpoint.
local function waiting_since(name)
  local oldest = first_delivery('pending', name)
  local unread = first_unread(call('HGET', key('webhook', name), 'cursor'))
  local queued, changed = oldest and tonumber(oldest.queued), unread and tonumber(string.match(unread[1], '^%d+'))
  return queued and changed and math.min(queued, changed) or queued or changed
end

local endpoints = {}
for _, name in ipairs(call('SMEMBERS', key('webhooks'))) do
  endpoints[#endpoints + 1] = {
    name, call('HGETALL', key('webhook', name)),
    call('ZCARD', key('webhook-pending', name)), call('ZCARD', key('webhook-failed', name)),
    waiting_since(name) or '', is_paused(name) and 1 or 0, is_full('pending', name) and 1 or 0,
  }
end
return ok(now, endpoints)

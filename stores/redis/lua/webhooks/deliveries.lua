-- An endpoint's deliveries. Shared by the webhook scripts. docs/reference/storage.md lists the keys.
--
-- A delivery is `pending` or `failed`. The pending ones of a job form a line, of which only the first is ever sent.
-- `webhook-due:<endpoint>` has the time at which each line may next be tried: after a back-off, or when a claim expires.
-- Every script gets the limits `max_count`, `max_bytes`, `pause_after` and `max_pause`.

local function line_key(endpoint, job)
  return key('webhook-line', endpoint .. ':' .. job)
end

-- A delivery without its body, as a record for `update`. nil if there is none.
local function load_delivery(id)
  local names = {'webhook', 'job', 'tenant', 'bytes', 'queued', 'attempts', 'claim', 'attempted', 'error', 'failed'}
  local delivery = {key = key('delivery', id), id = id}
  for i, value in ipairs(call('HMGET', delivery.key, unpack(names))) do delivery[names[i]] = value or nil end
  add_work(1)
  return delivery.webhook and delivery or nil
end

local function first_delivery(state, endpoint)
  local id = call('ZRANGE', key('webhook-' .. state, endpoint), 0, 0)[1]
  return id and load_delivery(id)
end

-- The feed's first entry after an endpoint's cursor. nil if there is none.
local function first_unread(cursor)
  return call('XRANGE', key('changes'), '(' .. cursor, '+', 'COUNT', 1)[1]
end

-- Whether the deliveries of one state are at their limit, in number or in bytes.
local function is_full(state, endpoint)
  return call('ZCARD', key('webhook-' .. state, endpoint)) >= tonumber(args.max_count)
    or number(call('HGET', key('webhook', endpoint), state .. '_bytes')) >= tonumber(args.max_bytes)
end

local function is_paused(endpoint)
  return number(call('HGET', key('webhook', endpoint), 'streak')) >= tonumber(args.pause_after)
end

local function add_to_list(state, delivery)
  local endpoint = key('webhook', delivery.webhook)
  call('ZADD', key('webhook-' .. state, delivery.webhook), call('HINCRBY', endpoint, 'serial', 1), delivery.id)
  call('HINCRBY', endpoint, state .. '_bytes', delivery.bytes)
end

-- Takes a delivery off its list and its line. The next one in the line is due at once.
local function remove_from_list(delivery)
  local name, state = delivery.webhook, delivery.failed and 'failed' or 'pending'
  call('ZREM', key('webhook-' .. state, name), delivery.id)
  call('HINCRBY', key('webhook', name), state .. '_bytes', '-' .. delivery.bytes)
  if delivery.failed then return end
  local line = line_key(name, delivery.job)
  local was_first = call('LINDEX', line, 0) == delivery.id
  call('LREM', line, 1, delivery.id)
  if call('EXISTS', line) == 0 then
    call('ZREM', key('webhook-due', name), delivery.job)
  elseif was_first then
    call('ZADD', key('webhook-due', name), now, delivery.job)
  end
end

local function add_pending(delivery)
  add_to_list('pending', delivery)
  call('RPUSH', line_key(delivery.webhook, delivery.job), delivery.id)
  call('ZADD', key('webhook-due', delivery.webhook), 'NX', now, delivery.job)
end

local function delete_delivery(delivery)
  remove_from_list(delivery)
  call('UNLINK', delivery.key)
  if delivery.tenant then call('SREM', key('deliveries', delivery.tenant), delivery.id) end
end

local function drop_failed(delivery)
  delete_delivery(delivery)
  call('HINCRBY', key('webhook', delivery.webhook), 'dropped', 1)
end

local function give_up(delivery, error)
  while is_full('failed', delivery.webhook) do drop_failed(first_delivery('failed', delivery.webhook)) end
  remove_from_list(delivery)
  update(delivery, {failed = now, error = error, claim = false})
  add_to_list('failed', delivery)
end

-- Deletes a batch of an endpoint's deliveries, and the endpoint once it has none.
local function delete_endpoint(name)
  while not batch_full() do
    local delivery = first_delivery('pending', name) or first_delivery('failed', name)
    if not delivery then
      call('UNLINK', key('webhook', name))
      return call('SREM', key('webhooks'), name)
    end
    delete_delivery(delivery)
  end
end

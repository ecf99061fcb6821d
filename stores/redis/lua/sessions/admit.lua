-- Admits a job's model call: reserves its part of each shared budget, and books its turn under the rate limit.
-- Or refuses it, and notes the waitlist that the job joins when it pauses. `list` is pairs of an ancestor's caps.
-- A call without `patience` is never refused.

local job = load('job', args.id)
if not job or job.token ~= args.token then return {'lease_lost', args.id} end
local function admitted()
  local start = job.turn and tonumber(string.match(job.turn, '^%d+')) or now_micros
  return ok('admitted', math.max(0, start - now_micros))
end
if job.admission == args.nonce then return admitted() end -- a resend

local woken_for, since = job.woken and job.waitlist, tonumber(job.wait_since or '') or now_micros / 1000
release_call(job)

local budgets, ancestor = {}, job.parent
for i = 1, #list, 2 do
  if not ancestor then break end
  budgets[#budgets + 1] = load_budget('job:' .. ancestor, list[i], list[i + 1])
  ancestor = call('HGET', key('job', ancestor), 'parent')
end
if job.group and args.tokens then budgets[#budgets + 1] = load_budget('group:' .. job.group) end
if job.tenant and args.tokens then budgets[#budgets + 1] = load_budget('tenant:' .. job.tenant) end

-- Whether the limit has no room for this job: `room` is used up, or is due to jobs that asked before it.
-- It may pass those if `sweep_room`, which is what a sweep has for them, is enough for all. Otherwise one parked job
-- would park every other, and leave the limit idle until the next sweep.
local function must_wait(limit, amount, room, sweep_room)
  if limit == woken_for then return room <= 0 end
  local waitlist, woken = waitlist_key(limit, job.tenant), number(call('GET', key('woken', limit)))
  local turns = key('waitlist-turns', limit)
  if call('ZCARD', turns) > (call('ZSCORE', turns, job.tenant or '') and 1 or 0) then return true end -- others wait
  local first = call('ZRANGE', waitlist, 0, 0, 'WITHSCORES')
  if first[2] and tonumber(first[2]) < waitlist_score(job, since) then
    local each = math.max(amount, number(call('HGET', key('job', first[1]), 'wait_amount')))
    if sweep_room <= woken + amount + each * call('ZCARD', waitlist) then return true end
  end
  return room <= woken
end

local function refuse(reason, limit, amount, budget)
  update(job, {
    refused = args.token, waitlist = limit, wait_since = string.format('%.3f', since), wait_amount = whole(amount),
    wait_max_tokens = budget and budget.max_tokens or false, wait_max_cost = budget and budget.max_cost or false,
  })
  return ok(reason, 0)
end

for _, budget in ipairs(budgets) do
  if is_spent(budget) then return ok('spent', 0) end
end
for _, budget in ipairs(budgets) do
  -- Without a price, go by what tokens have cost so far. The very first call then runs alone.
  local tokens = tonumber(args.tokens)
  local cost = tonumber(args.cost or '') or budget.tokens > 0 and tokens * budget.cost / budget.tokens or budget.max_cost
  budget.amount = math.max(1, part_of(budget, tokens, cost or 0))
  local room = unreserved(budget)
  if args.patience and must_wait(budget.name, budget.amount, room, room) then
    return refuse('budget_reserved', budget.name, budget.amount, budget)
  end
end

local limit = args.model and 'pace:' .. args.model
if limit and args.patience then
  local patience = limit == woken_for and SLOT_WAIT_MICROS or tonumber(args.patience)
  local ahead = free_at(limit) - now_micros
  if must_wait(limit, tonumber(args.micros), patience + 1 - ahead, WAKE_AHEAD_MICROS - ahead) then
    return refuse('rate_limited', limit, args.micros)
  end
end
local turn = limit and whole(book(limit, tonumber(args.micros))) .. ' ' .. args.micros .. ' ' .. limit or false

local names, stake = {}, false
for i, budget in ipairs(budgets) do
  local reserved = key('reserved', budget.name)
  call('HSET', reserved, job.id, whole(budget.amount))
  call('HINCRBY', reserved, 'total', whole(budget.amount))
  call('EXPIRE', reserved, 86400) -- 0.1's scripts end a job without releasing anything
  names[i] = budget.name
  if args.cost and budget.name == 'tenant:' .. (job.tenant or '') then stake = whole(budget.amount) end
end
update(job, {
  admission = args.nonce, turn = turn, budgets = #names > 0 and table.concat(names, '\n'), stake = stake, refused = false,
  waitlist = false, wait_since = false, wait_amount = false, wait_max_tokens = false, wait_max_cost = false,
})
return admitted()

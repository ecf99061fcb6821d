-- Appends a worker's events (`list`), adds their usage, and ends or pauses the job if `status` is set.
-- Each `pending:<call>` argument is a call that begins to wait for a person. `expires:<call>` is its deadline.
-- Each `model:<name>` argument is what to add to that model's totals for the day.

local job = load('job', args.id)
if not job then return {'lease_lost', args.id} end
if job.committer == args.token and tonumber(args.serial) <= tonumber(job.commits) then -- a resend
  if job.token ~= args.token and not args.status then return {'lease_lost', job.id} end
  return ok(1, standing(job))
end
local position = log_length(job)
if job.token ~= args.token or position ~= tonumber(args.position) then return {'lease_lost', job.id} end
if args.if_inbox_empty and call('LLEN', key('inbox', job.id)) > 0 then return ok(0, standing(job)) end

if args.status then run_even_if_full() end -- an end or a pause frees a slot, and lets a drain finish
local fields = {
  committer = args.token, commits = args.serial, seconds = args.seconds,
  steps = number(job.steps) + number(args.steps),
  first = job.first or (#list > 0 and position + 1),
  attempts = args.no_attempt and job.attempts - 1 or nil,
  crashes = not args.progress and job.crashes or false,
}
local asks = false
for name, value in pairs(args) do
  local call_id = string.match(name, '^pending:(.*)')
  if call_id then -- clear any earlier decision: an approved call may go on to ask a question
    fields[name], fields['decided:' .. call_id] = value, false
    fields['expires:' .. call_id], fields['asked:' .. call_id] = args['expires:' .. call_id] or false, now
    asks = true
  end
end
update(job, fields)
if asks or (args.status == 'waiting' and has_pending_call(job)) then index_pending(job, now) end
for i, event in ipairs(list) do append_event(job, position + i, event) end
if args.inbox_taken then take_from_inbox(job, args.inbox_taken, number(args.notices_taken)) end
if #list > 0 then
  call('UNLINK', key('draft', job.id))
  signal('job:' .. job.id)
end

if args.reason == 'max_seconds' and not args.spent then charge_cut_off_call(job) end
if args.spent or #list > 0 then release_budgets(job) end
if args.spent then
  if job.turn then update(job, {turn = false}) end -- it was used
  local totals = self_and_ancestors(job)
  if job.group then totals[#totals + 1] = key('group', job.group) end
  for _, name in ipairs(USAGE) do
    if args[name] then
      for _, total in ipairs(totals) do call('HINCRBY', total, name, args[name]) end
    end
  end
  if job.tenant then add_spending(job.tenant, number(args.input) + number(args.output), args.nanodollars) end
end
for name, amounts in pairs(args) do
  local model = string.match(name, '^model:(.*)')
  if model then add_daily_usage(job, model, amounts) end
end

if ENDED[args.status or ''] then
  finish(job, args.status, args.reason, args.error)
elseif args.status then
  release_lease(job)
  if args.wake == '0' then
    make_ready(job, args.reason)
  else
    set_status(job, args.status, args.reason)
    if job.refused == args.token then join_waitlist(job) end
    if args.wake then call('ZADD', key('timers'), now + args.wake, job.id) end
  end
end
return ok(1, standing(job))

-- Adds to the totals by day, which outlive jobs. The fleet's totals name no tenant, and each tenant has its own too.

-- `amounts` is whole numbers, joined by spaces, as the total is. One field for all of them takes the fewest commands.
local function add_to_day(tenant, field, amounts)
  local day = string.format('%d', math.floor(now / 86400000))
  local total = call('HGET', key('usage', qualify(tenant, day)), field)
  if total then
    local next_amount = string.gmatch(amounts, '%S+')
    amounts = string.gsub(total, '%S+', function(sum) return string.format('%.0f', sum + number(next_amount())) end)
  else
    call('ZADD', key('usage-days', tenant), day, day)
  end
  call('HSET', key('usage', qualify(tenant, day)), field, amounts)
end

-- A call outside any job has no agent or mode.
local function add_daily_usage(job, model, amounts)
  local field = (job.agent and 'agent=' .. job.agent .. '\tmode=' .. job.mode .. '\t' or '') .. 'model=' .. model
  add_to_day(nil, field, amounts)
  if job.tenant then add_to_day(job.tenant, field, amounts) end
end

-- Adds to the totals by day, which outlive jobs. Included by commit.lua.

-- `amounts` is whole numbers, joined by spaces, as the total is. One field for all of them takes the fewest commands.
local function add_daily_usage(job, model, amounts)
  local day = string.format('%d', math.floor(now / 86400000))
  local field = 'agent=' .. job.agent .. '\tmode=' .. job.mode .. '\tmodel=' .. model
  local total = call('HGET', key('usage', day), field)
  if total then
    local next_amount = string.gmatch(amounts, '%S+')
    amounts = string.gsub(total, '%S+', function(sum) return string.format('%.0f', sum + number(next_amount())) end)
  else
    call('ZADD', key('usage-days'), day, day)
  end
  call('HSET', key('usage', day), field, amounts)
end

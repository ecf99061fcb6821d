-- Measuring a budget that several jobs share. Shared by admit.lua and waitlists.lua.

local MOST_AMOUNT = 1e15 -- exact as a Lua number

-- A job's caps come from its worker, since a spec is never parsed here. A group's or a tenant's is in its record.
local function load_budget(name, max_tokens, max_cost)
  local f = call('HMGET', key(name), 'input', 'output', 'nanodollars', 'max_cost')
  local tenant = string.match(name, '^tenant:(.*)')
  if tenant then f[1], f[3], f[4] = spending(tenant) end
  local budget = {
    name = name, max_tokens = tonumber(max_tokens or ''), max_cost = tonumber(f[4] or max_cost or ''),
    tokens = number(f[1]) + number(f[2]), cost = number(f[3]) / 1e9,
  }
  -- Such a cap may change while calls are in flight, so its amounts are nanodollars and not billionths of the cap.
  budget.size = f[4] and math.ceil(math.min(f[4] * 1e9, MOST_AMOUNT)) or 1e9
  return (budget.max_tokens or budget.max_cost) and budget or nil
end

-- The part of a budget that so many tokens and dollars take, under the stricter of its caps.
local function part_of(budget, tokens, cost)
  local share = math.max(tokens / (budget.max_tokens or math.huge), cost / (budget.max_cost or math.huge))
  return math.floor(math.min(share * budget.size, MOST_AMOUNT))
end

local function is_spent(budget)
  return part_of(budget, budget.tokens, budget.cost) >= budget.size
end

-- What is neither spent nor reserved by calls in flight.
local function unreserved(budget)
  local reserved = number(call('HGET', key('reserved', budget.name), 'total'))
  return budget.size - part_of(budget, budget.tokens, budget.cost) - reserved
end

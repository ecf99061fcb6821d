-- Which agents and modes a tenant may name, for a job or for a schedule. The script gets `known_modes`.

-- Why the tenant may not use this agent or mode, as a refusal. A name that is nil is not checked.
local function refuse_names(tenant, agent, mode)
  local agents, modes = unpack(call('HMGET', key('tenant', tenant), 'agents', 'modes'))
  if agent and agents and not is_among(agents, agent) then return not_given('agent', agent, agents) end
  -- A mode stays in the fleet's queues and metrics for good, so a tenant cannot make one up.
  if mode and not is_among(modes or args.known_modes, mode) and (modes or not ever_served('mode', mode)) then
    return not_given('mode', mode, modes or args.known_modes)
  end
end

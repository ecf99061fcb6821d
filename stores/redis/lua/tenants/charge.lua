-- Adds a model call outside any job to a tenant's spending and usage. The arguments are named as in commit.lua.

if refuse_tenant(args.tenant) then return ok() end
run_even_if_full()
if not call('SET', key('pace', ' ' .. args.nonce), '', 'NX', 'EX', 60) then return ok() end -- a resend
add_spending(args.tenant, number(args.input), args.nanodollars)
for name, amounts in pairs(args) do
  local model = string.match(name, '^model:(.*)')
  if model then add_daily_usage({tenant = args.tenant}, model, amounts) end
end
return ok()

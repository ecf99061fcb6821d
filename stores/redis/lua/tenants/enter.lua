-- Lets a tenant write. With `notebook`, records that it may have notes there, since not every note store can list them.

local refused = refuse_tenant(args.tenant, args.new_tenant)
if refused then return refused end
run_even_if_full() -- the write that follows may be a deletion
create_tenant(args.tenant, args.new_tenant)
if args.notebook then call('SADD', key('notebooks', args.tenant), args.notebook) end
return ok()

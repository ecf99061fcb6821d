-- Deletes a batch of an endpoint. Returns 1 if some of it is left.

run_even_if_full()
delete_endpoint(args.name)
return ok(call('SISMEMBER', key('webhooks'), args.name))

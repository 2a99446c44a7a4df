#!/bin/sh
# An exec provider program that forwards each request to fake_exec_api.py.
exec curl -q -sS --noproxy '*' -H Expect: --data-binary @- "${RELAY_URL:?}/$1"

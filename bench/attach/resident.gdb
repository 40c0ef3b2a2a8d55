# One GDB that stays attached for $seconds, and takes stacks as fast as it can.
set pagination off
python
import time

began = time.monotonic()
while time.monotonic() - began < float(gdb.convenience_variable("seconds")):
    gdb.post_event(lambda: gdb.execute("interrupt"))
    gdb.execute("continue")
    gdb.execute("bt")
end
detach

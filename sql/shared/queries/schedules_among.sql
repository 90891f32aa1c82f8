SELECT name FROM pgqueue.schedule WHERE name @in(:names)

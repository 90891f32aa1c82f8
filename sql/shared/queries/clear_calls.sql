DELETE FROM pgqueue.note WHERE topic = 'step' AND sort <> 'step'

SELECT topic, name, value FROM pgqueue.rule WHERE topic IN ('keep completed', 'keep cancelled', 'keep dead', 'keep signals')

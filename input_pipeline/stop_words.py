"""English function words, which carry no topic. Contractions are listed by their stems ("doesn")."""

_WORDS = """
a an the this that these those some any each every either neither no all both few many much more most
less least other others another such same own several enough
i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her
hers herself it its itself they them their theirs themselves one someone something anyone anything everyone
everything nobody nothing none who whom whose which what whatever whoever when where why how whether
am is are was were be been being do does did doing done have has had having
can cannot could may might must shall should will would
about above across after against along among around as at before behind below between beyond by down during
for from in into of off on onto out over per since than through to toward towards under until up upon via
with within without
and but or nor so yet because although though while if unless whereas however therefore thus
not only also too very just even still again ever never always often already now then there here once quite
rather really almost else perhaps yes
s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn won wouldn couldn shouldn mustn ain
"""
STOP_WORDS = frozenset(_WORDS.split())

"""Dataset + spec -> Plan. Whatever cannot work is refused here."""

# Installation rules for the data files and the documentation.
systemdunitdir = $(prefix)/lib/systemd/system
dropindir = $(systemdunitdir)/slurmctld.service.d
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions

systemdunit_DATA = nodemgr-helper.service
nodemgr-helper.service: conf/nodemgr-helper.service.in config.status
	$(AM_V_GEN)$(SED) 's|@bindir[@]|$(bindir)|' $(srcdir)/conf/$@.in >$@

man_MANS = nodemgr.1 nodemgr-status.1 nodemgr.conf.5 nodemgr-helper.8
nodemgr.1: docs/man/nodemgr.1.scd
nodemgr-status.1: docs/man/nodemgr-status.1.scd
nodemgr.conf.5: docs/man/nodemgr.conf.5.scd
nodemgr-helper.8: docs/man/nodemgr-helper.8.scd
$(man_MANS):
	$(AM_V_GEN)$(SCDOC) <$(srcdir)/docs/man/$@.scd >$@.new && \
	$(SED) 's|@docdir[@]|$(docdir)|' $@.new >$@ && rm $@.new
CLEANFILES += $(systemdunit_DATA) $(man_MANS)

# The manual is installed with the source tree's layout, so that its relative links resolve.
doc_DATA = README.md CHANGELOG.md
examplesdir = $(docdir)/conf
examples_DATA = conf/nodemgr.conf conf/sizes.yaml conf/catalog.csv conf/queue.csv \
	conf/prometheus-alerts.yml conf/grafana-dashboard.json
examples_SCRIPTS = conf/exec-example.py

install-data-local:
	$(INSTALL) -d "$(DESTDIR)$(docdir)/docs" "$(DESTDIR)$(sysusersdir)" "$(DESTDIR)$(completiondir)" \
		"$(DESTDIR)$(dropindir)"
	$(INSTALL_DATA) $(srcdir)/conf/slurmctld.conf "$(DESTDIR)$(dropindir)/nodemgr.conf"
	$(INSTALL_DATA) $(srcdir)/docs/*.md "$(DESTDIR)$(docdir)/docs"
	$(INSTALL_DATA) $(srcdir)/conf/sysusers.conf "$(DESTDIR)$(sysusersdir)/nodemgr.conf"
	$(INSTALL_DATA) $(srcdir)/conf/completion.bash "$(DESTDIR)$(completiondir)/nodemgr"
	ln -sf nodemgr "$(DESTDIR)$(completiondir)/nodemgr-status"

uninstall-local:
	rm -f "$(DESTDIR)$(docdir)"/docs/*.md "$(DESTDIR)$(sysusersdir)/nodemgr.conf" \
		"$(DESTDIR)$(dropindir)/nodemgr.conf" \
		"$(DESTDIR)$(completiondir)/nodemgr" "$(DESTDIR)$(completiondir)/nodemgr-status"

# An in-tree build writes object files to tests/, so EXTRA_DIST cannot list that directory.
dist-hook:
	cd $(srcdir) && grep -rIl --exclude-dir='.?*' --exclude='*.log' --exclude='*.trs' . tests | \
		xargs cp -f --parents -t "$(abs_builddir)/$(distdir)"

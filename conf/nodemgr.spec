# For EL9, with EPEL and CRB. UNTESTED there: it has been parsed by rpmspec, and never built.
# rpmbuild -tb nodemgr-VERSION.tar.gz, on a host with the controller's release of slurm-devel.
%global slurm_version %(rpm -q --quiet slurm-devel && rpm -q --qf '%%{VERSION}' slurm-devel || echo 0)

Name:           nodemgr
Version:        0.1.0
Release:        1%{?dist}
Summary:        Launches the cheapest cloud nodes that run Slurm's pending jobs
License:        LicenseRef-Not-Chosen
Source0:        %{name}-%{version}.tar.gz

# configure checks for GCC 16. EL9's gcc is older, so set CC.
BuildRequires:  gcc make scdoc systemd-rpm-macros
BuildRequires:  slurm-devel >= 22.05
BuildRequires:  glib2-devel >= 2.68 json-c-devel >= 0.14 libcurl-devel >= 7.75
BuildRequires:  libconfig-devel libyaml-devel libcsv-devel sqlite-devel libsmartcols-devel
BuildRequires:  libxml2-devel openssl-devel libmicrohttpd-devel inih-devel libcmocka-devel
Requires(pre):  shadow-utils

%description
The helper, which creates and destroys instances within fleet limits and a budget,
and the commands nodemgr and nodemgr-status.

%package slurm-plugin
Summary:        The slurmctld plugin of nodemgr
Requires:       %{name} = %{version}-%{release}
Requires:       slurm-slurmctld = %{slurm_version}

%description slurm-plugin
Reads Slurm's queue and plans the nodes. It fits only Slurm %{slurm_version}.

%prep
%autosetup

%build
%configure
%make_build

%install
%make_install
rm -f %{buildroot}%{_libdir}/nodemgr/*.la
mkdir -p %{buildroot}%{_libdir}/slurm %{buildroot}%{_sysconfdir}/nodemgr
ln -s ../nodemgr/job_submit_nodemgr.so %{buildroot}%{_libdir}/slurm/

%check
%make_build check

%pre
getent passwd nodemgr >/dev/null ||
    useradd --system --user-group --home-dir /var/lib/nodemgr --shell /sbin/nologin nodemgr

%post
%systemd_post nodemgr-helper.service

%preun
%systemd_preun nodemgr-helper.service

%postun
%systemd_postun_with_restart nodemgr-helper.service

%preun slurm-plugin
if [ "$1" = 0 ] && grep -rqisE --include='*.conf' '^[^#]*JobSubmitPlugins *=[^#]*nodemgr' /etc/slurm
then
    echo "slurmctld would not start: first take nodemgr out of JobSubmitPlugins" >&2
    exit 1
fi

%files
%{_bindir}/nodemgr*
%{_prefix}/lib/systemd/system/nodemgr-helper.service
%{_prefix}/lib/sysusers.d/nodemgr.conf
%{_datadir}/bash-completion/completions/nodemgr*
%{_mandir}/man?/nodemgr*
%doc %{_datadir}/doc/nodemgr
%dir %{_sysconfdir}/nodemgr

%files slurm-plugin
%{_libdir}/nodemgr
%{_prefix}/lib/systemd/system/slurmctld.service.d
%{_libdir}/slurm/job_submit_nodemgr.so

AC_INIT([nodemgr], [0.1.0])
AC_CONFIG_AUX_DIR([.aux])
AC_CONFIG_MACRO_DIRS([.aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_MSG_CHECKING([whether $CC is recent enough])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if __GNUC__ < 16 && __clang_major__ < 22
#error
#endif
]])], [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([nodemgr needs GCC 16 or Clang 22, or later; set CC to one])])
AM_PROG_AR
LT_INIT([disable-static])
AC_PATH_PROG([SCDOC], [scdoc])
AS_IF([test -z "$SCDOC"], [AC_MSG_ERROR([the man pages need scdoc])])

PKG_CHECK_MODULES([SHARED], [glib-2.0 >= 2.68 json-c])
PKG_CHECK_MODULES([HELPER],
    [gio-unix-2.0 libconfig yaml-0.1 sqlite3 smartcols libcurl >= 7.75 libxml-2.0 libcrypto
     libmicrohttpd inih json-c >= 0.14])
AC_CHECK_HEADER([csv.h], [], [AC_MSG_ERROR([libcsv's headers are missing])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])

AC_ARG_WITH([slurm],
    [AS_HELP_STRING([--with-slurm=PREFIX], [where Slurm is installed, if not in /usr])],
    [AS_CASE([$withval], [/*], [], [AC_MSG_ERROR([--with-slurm needs an absolute path])])
     SLURM_CFLAGS="-I$withval/include"
     SLURM_LIBS="-L$withval/lib -L$withval/lib64 -R$withval/lib -R$withval/lib64"])
AC_SUBST([SLURM_CFLAGS])
AC_SUBST([SLURM_LIBS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [fail on a compiler warning])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

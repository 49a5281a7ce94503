from django.urls import include, path

from dashboard import links  # noqa: F401  (registers the `id` converter)
from dashboard.accounts.views import account, audit, members, second_factor, sign_in, sso, tokens

settings_pages = [
    path("members/", members.list_members, name="members"),
    path("members/<int:member_id>/role/", members.change_role, name="member-role"),
    path("members/<int:member_id>/remove/", members.remove_member, name="member-remove"),
    path("invitations/<int:invitation_id>/revoke/", members.revoke_invitation, name="invitation-revoke"),
    path("role-grants/", sso.grant_role, name="role-grant"),
    path("role-grants/<int:grant_id>/remove/", sso.withdraw_role, name="role-grant-remove"),
    path("deciders/", members.name_deciders, name="deciders"),
    path("deciders/<int:deciders_id>/remove/", members.open_room, name="deciders-remove"),
    path("tokens/", tokens.list_tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", tokens.revoke_token, name="token-revoke"),
    path("audit/", audit.list_entries, name="audit"),
    path("audit.csv", audit.export_entries, name="audit-csv"),
]

urlpatterns = [
    path("", account.home, name="home"),
    path("account/", account.account, name="account"),
    path("account/second-factor/", second_factor.change, name="second-factor-change"),
    path("account/sso/disconnect/", sso.disconnect, name="sso-disconnect"),
    path("projects/new/", account.new_project, name="new-project"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:secret>/", sign_in.by_link, name="sign-in-link"),
    path("second-factor/", second_factor.enter_code, name="second-factor"),
    path("second-factor/new/", second_factor.set_up, name="second-factor-new"),
    path("sso/", sso.start, name="sso"),
    path("sso/connect/", sso.connect, name="sso-connect"),
    path("sso/callback/", sso.callback, name="sso-callback"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("invitations/<str:secret>/", sign_in.invitation, name="invitation"),
    path("p/<id:project>/settings/", include(settings_pages)),
]

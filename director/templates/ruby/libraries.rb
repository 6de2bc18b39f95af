# frozen_string_literal: true

# What templates use without requiring it, because it is loaded in a BOSH director.

# Ruby starts without RubyGems, which is most of its start-up time. The first library that is not found loads it.
module Kernel
  alias require_without_gems require

  def require(name)
    require_without_gems(Regexp.last_match(1)) if name.to_s =~ %r{\A(psych|uri)/} # A part needs the whole.
    require_without_gems(name)
  rescue LoadError
    raise unless require_without_gems('rubygems')

    require(name)
  end
  private :require, :require_without_gems
end

# These add methods to core classes, so no constant could trigger their loading.
%w[erb io/wait json ostruct set shellwords time].each { |library| require library }

{
  Base64: 'base64', BigDecimal: 'bigdecimal', CGI: 'cgi', CSV: 'csv', Digest: 'digest', FileUtils: 'fileutils',
  Forwardable: 'forwardable', Gem: 'rubygems', Logger: 'logger', OpenSSL: 'openssl', Psych: 'psych',
  Resolv: 'resolv', SecureRandom: 'securerandom', StringIO: 'stringio', Tempfile: 'tempfile', Timeout: 'timeout',
  IPAddr: 'ipaddr', Pathname: 'pathname', SingleForwardable: 'forwardable', URI: 'uri', YAML: 'yaml', Zlib: 'zlib'
}.each { |constant, library| Object.autoload(constant, library) unless Object.const_defined?(constant) }
%i[Addrinfo BasicSocket IPSocket Socket SocketError TCPServer TCPSocket UDPSocket UNIXServer UNIXSocket]
  .each { |constant| Object.autoload(constant, 'socket') }

# No constant triggers the loading of methods such as `BigDecimal("1.5")`. Each library replaces its stand-in here.
module Kernel
  def BigDecimal(*arguments, **options)
    require 'bigdecimal'
    BigDecimal(*arguments, **options)
  end

  def URI(uri)
    require 'uri'
    URI(uri)
  end

  def Pathname(path)
    Pathname.new(path)
  end
  module_function :BigDecimal, :URI, :Pathname
end

class Object
  def to_yaml(options = {})
    require 'yaml'
    to_yaml(options)
  end
end

# The part of Active Support that BOSH promises to templates.
class Object
  def blank?
    return !match?(/[^[:space:]]/) if is_a?(String)

    respond_to?(:empty?) ? empty? : !self
  end

  def present?
    !blank?
  end

  def presence
    blank? ? nil : self
  end
end
